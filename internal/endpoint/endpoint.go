// Package endpoint reads server addresses as people type them, and builds HTTP clients that keep their secrets.
package endpoint

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/common/config"

	"tierstat/internal/engine"
)

// Spec is a target as the user states it.
type Spec struct {
	URL          string                   `yaml:"url"`
	Name         string                   `yaml:"name"`
	Role         string                   `yaml:"role"`
	ExternalTier string                   `yaml:"external_tier"`
	HTTP         *config.HTTPClientConfig `yaml:"http"`
	// Tentative targets are guesses. They are not recorded until they answer.
	Tentative bool `yaml:"-"`
}

var named = regexp.MustCompile(`^([^=/@?]+)=(.+)$`)

// CutName splits NAME=REST. The name is empty if there is none.
func CutName(arg string) (name, rest string) {
	if m := named.FindStringSubmatch(arg); m != nil && (!strings.Contains(m[1], ":") || !strings.Contains(m[2], "@") || strings.Contains(m[2], "://")) {
		return m[1], m[2]
	}
	return "", arg
}

// FromArg reads URL or NAME=URL.
func FromArg(arg string) Spec {
	name, address := CutName(arg)
	return Spec{URL: address, Name: name}
}

// UnmarshalYAML takes a URL alone, or a map of settings.
func (s *Spec) UnmarshalYAML(unmarshal func(any) error) error {
	var arg string
	if unmarshal(&arg) == nil {
		*s = FromArg(arg)
		return nil
	}
	type target Spec
	return unmarshal((*target)(s))
}

// Check validates the spec.
func (s Spec) Check() error {
	if _, err := Parse(s.URL); err != nil {
		return err
	}
	if s.Role != "" && !engine.IsRole(s.Role) {
		return fmt.Errorf("role %q is not prefill, decode or unified", s.Role)
	}
	if tier, ok := engine.TierNamed(s.ExternalTier); s.ExternalTier != "" && (!ok || tier == engine.Device) {
		return fmt.Errorf("external_tier %q is not host, p2p, disk or external", s.ExternalTier)
	}
	return nil
}

// Label is the spec's name: the user's, or else host:port and any unusual path.
func (s Spec) Label() string {
	a, err := Parse(s.URL)
	if s.Name != "" || err != nil {
		return s.Name
	}
	if path := a.MetricsPath(); path != "/metrics" {
		return a.Host + path
	}
	return a.Host
}

// Page identifies the page that the spec leads to, however its address is written.
func (s Spec) Page() string {
	a, err := Parse(s.URL)
	if err != nil {
		return s.URL
	}
	return a.Lookup + a.At(a.MetricsPath()).String()
}

// Address is a parsed URL.
type Address struct {
	*url.URL
	// Lookup is "dns" or "dnssrv" if the host name stands for several servers.
	Lookup string
}

var secrets = regexp.MustCompile(`(://|^)[^/]*?:.*@|(://)[^/]*@|\?.*`)

// Redact removes what may be secret from a URL, even one that does not parse.
func Redact(raw string) string { return secrets.ReplaceAllString(raw, "$1$2") }

var hostAndPort = regexp.MustCompile(`^(.*@)?([\w.-]*|\[[^\]]+\]):\d+([/?].*)?$|^[^/]*:[^/]*@`)

// LooksLikeURL tells an address from the name of a file.
func LooksLikeURL(arg string) bool {
	return strings.Contains(arg, "://") || hostAndPort.MatchString(arg)
}

// Parse accepts a URL, host:port or :port.
func Parse(raw string) (Address, error) {
	full := strings.TrimSpace(raw)
	if !strings.Contains(full, "://") {
		full = "http://" + full
	}
	u, err := url.Parse(full)
	if err != nil || u.Host == "" || strings.Contains(u.Path+u.Fragment, "@") {
		return Address{}, fmt.Errorf("%q is not an address: write host:port or http://host:port/metrics, and percent-encode a password", Redact(raw))
	}
	a := Address{URL: u}
	if lookup, scheme, found := strings.Cut(u.Scheme, "+"); found {
		a.Lookup, u.Scheme = lookup, scheme
	}
	if u.Scheme != "http" && u.Scheme != "https" || !slices.Contains([]string{"", "dns", "dnssrv"}, a.Lookup) {
		return Address{}, fmt.Errorf("%q has an unknown scheme: use http, https, dns+http or dnssrv+http", Redact(raw))
	}
	if u.Hostname() == "" {
		u.Host = "localhost" + u.Host
	}
	return a, nil
}

// Base is the path under which the server's routes lie, if the user named no page.
func (a Address) Base() (base string, isBase bool) {
	path := strings.TrimRight(a.Path, "/")
	return strings.TrimSuffix(path, "/v1"), path == "" || strings.HasSuffix(path, "/v1")
}

// MetricsPath is the path of the metrics page.
func (a Address) MetricsPath() string {
	if base, isBase := a.Base(); isBase {
		return base + "/metrics"
	}
	return a.Path
}

// At returns the address with another path, and without its password.
func (a Address) At(path string) *url.URL {
	return &url.URL{Scheme: a.Scheme, Host: a.Host, Path: cmp.Or(path, "/"), RawQuery: a.RawQuery}
}

// CheckAll validates specs, and refuses two that share a name or a page.
func CheckAll(specs []Spec) error {
	names, pages := map[string]bool{}, map[string]bool{}
	for _, s := range specs {
		switch err := s.Check(); {
		case err != nil:
			return err
		case pages[s.Page()]:
			return fmt.Errorf("%s is given twice, and its tokens would count twice: give it once", Redact(s.URL))
		case names[s.Label()]:
			return fmt.Errorf("two targets are named %s: name them apart with NAME=URL", s.Label())
		}
		names[s.Label()], pages[s.Page()] = true, true
	}
	return nil
}
