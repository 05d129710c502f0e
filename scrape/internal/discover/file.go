package discover

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/discovery/targetgroup"
	"go.yaml.in/yaml/v2"

	"tierstat/internal/endpoint"
	"tierstat/internal/engine"
)

// parseFile reads Prometheus's file_sd format.
func parseFile(content []byte) ([]endpoint.Spec, error) {
	content = bytes.TrimPrefix(content, []byte("\uFEFF"))
	unmarshal := yaml.UnmarshalStrict
	if json.Valid(content) { // JSON may be indented with tabs, which YAML forbids
		unmarshal = json.Unmarshal
	}
	var groups []targetgroup.Group
	if err := unmarshal(content, &groups); err != nil {
		return nil, fmt.Errorf(`it is not a list like [{"targets": ["host:8000"]}]: %w`, err)
	}
	if groups == nil {
		return nil, errors.New("it is empty; write [] for no targets")
	}
	var specs []endpoint.Spec
	for _, group := range groups {
		for _, target := range group.Targets {
			spec := specOf(string(target[model.AddressLabel]), group.Labels)
			if len(group.Targets) == 1 {
				spec.Name = string(group.Labels[model.InstanceLabel])
			}
			if err := spec.Check(); err != nil {
				return nil, err
			}
			specs = append(specs, spec)
		}
	}
	// An instance label that several servers share, as those of one node may, names none of them.
	uses := map[string]int{}
	for _, spec := range specs {
		uses[spec.Name]++
	}
	for i, spec := range specs {
		if uses[spec.Name] > 1 {
			specs[i].Name = ""
		}
	}
	return specs, nil
}

func specOf(address string, labels model.LabelSet) endpoint.Spec {
	if !strings.Contains(address, "://") {
		address = cmp.Or(string(labels[model.SchemeLabel]), "http") + "://" + address
	}
	address += string(labels[model.MetricsPathLabel])
	params := url.Values{}
	for name, value := range labels {
		if param, ok := strings.CutPrefix(string(name), model.ParamLabelPrefix); ok {
			params.Set(param, string(value))
		}
	}
	if len(params) > 0 {
		address += "?" + params.Encode()
	}
	spec := endpoint.Spec{URL: address, ExternalTier: strings.ToLower(string(labels["external_tier"]))}
	// The file may serve Prometheus too, where "role" often means something else.
	if role := strings.ToLower(string(labels["role"])); engine.IsRole(role) {
		spec.Role = role
	}
	return spec
}
