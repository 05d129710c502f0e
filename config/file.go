package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	httpconfig "github.com/prometheus/common/config"
	"github.com/spf13/viper"
	"go.yaml.in/yaml/v2"

	"tierstat/internal/endpoint"
)

// file holds the keys that viper cannot decode, because Prometheus's types know only YAML.
type file struct {
	Targets         []endpoint.Spec              `yaml:"targets"`
	HTTP            *httpconfig.HTTPClientConfig `yaml:"http"`
	PrometheusHTTP  *httpconfig.HTTPClientConfig `yaml:"prometheus_http"`
	RemoteWriteHTTP *httpconfig.HTTPClientConfig `yaml:"remote_write_http"`
	Plain           map[string]written           `yaml:",inline"`
}

// written is a plain key's value as it stands in the file, so that a token like 0123 stays text.
type written struct {
	word  string
	words []string
	isMap bool
}

func (w *written) UnmarshalYAML(unmarshal func(any) error) error {
	w.isMap = unmarshal(&w.word) != nil && unmarshal(&w.words) != nil
	return nil
}

// readFile reads --config, or else the user's own file if there is one.
func readFile(v *viper.Viper) (f file, err error) {
	name := v.GetString("config")
	optional := name == ""
	if optional {
		home, _ := os.UserConfigDir() // without one, there is no such file
		name = filepath.Join(home, "tierstat", "config.yaml")
	}
	content, err := os.ReadFile(name)
	if optional && (errors.Is(err, fs.ErrNotExist) || !filepath.IsAbs(name)) {
		return f, nil
	} else if err != nil {
		return f, fmt.Errorf("cannot read the settings: %w", err)
	}
	if err := f.decode(v, content, filepath.Dir(name)); err != nil {
		return f, fmt.Errorf("%s: %s", name, plainer(err))
	}
	return f, nil
}

func (f *file) decode(v *viper.Viper, content []byte, dir string) error {
	if err := yaml.UnmarshalStrict(content, f); err != nil {
		return err
	}
	var known []string
	plain := map[string]any{}
	for _, s := range settings[1:] {
		known = append(known, s.key())
		switch value, given := f.Plain[s.key()]; {
		case !given:
		case value.isMap && s.kind == list:
			return fmt.Errorf("%s takes a list of strings", s.key())
		case value.isMap || value.words != nil && s.kind != list:
			return fmt.Errorf("%s takes a single value", s.key())
		case value.words != nil:
			plain[s.key()] = value.words
		case s.kind == path && value.word != "-":
			plain[s.key()] = httpconfig.JoinDir(dir, value.word)
		case value.word != "":
			plain[s.key()] = value.word
		}
	}
	for key := range f.Plain {
		if !slices.Contains(known, key) {
			return fmt.Errorf("unknown key %q; the keys are targets, http, prometheus_http, remote_write_http, %s", key, strings.Join(known, ", "))
		}
	}
	for _, c := range []*httpconfig.HTTPClientConfig{f.HTTP, f.PrometheusHTTP, f.RemoteWriteHTTP} {
		c.SetDirectory(dir)
	}
	for _, target := range f.Targets {
		target.HTTP.SetDirectory(dir)
	}
	return v.MergeConfigMap(plain)
}

var (
	quotedValue  = regexp.MustCompile("`[^`]*` ?")
	unknownField = regexp.MustCompile(`field (\S+) not found in type \S+`)
)

// plainer rewords the YAML library's errors, and drops the values that they quote, which may be secret.
func plainer(err error) string {
	message := strings.NewReplacer("yaml: unmarshal errors:\n  ", "", "yaml: ", "", "[]endpoint.Spec", "a list of targets").Replace(err.Error())
	return unknownField.ReplaceAllString(quotedValue.ReplaceAllString(message, ""), `unknown key "$1"`)
}
