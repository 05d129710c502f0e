package config

import (
	"bytes"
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
	Plain           map[string]ignored           `yaml:",inline"`
}

type ignored struct{}

func (ignored) UnmarshalYAML(func(any) error) error { return nil }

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
	for _, s := range settings[1:] {
		known = append(known, s.key())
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

	own := viper.New()
	own.SetConfigType("yaml")
	if err := own.ReadConfig(bytes.NewReader(content)); err != nil {
		return err
	}
	for _, s := range settings {
		if value := own.GetString(s.key()); s.kind == path && value != "-" && value != "" {
			own.Set(s.key(), httpconfig.JoinDir(dir, value))
		}
	}
	return v.MergeConfigMap(own.AllSettings())
}

var (
	quotedValue  = regexp.MustCompile("`[^`]*` ?")
	unknownField = regexp.MustCompile(`field (\S+) not found in type \S+`)
)

// plainer rewords the YAML library's errors, and drops the values that they quote, which may be secret.
func plainer(err error) string {
	message := strings.NewReplacer("yaml: unmarshal errors:\n  ", "", "yaml: ", "").Replace(err.Error())
	return unknownField.ReplaceAllString(quotedValue.ReplaceAllString(message, ""), `unknown key "$1"`)
}
