package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func load(t *testing.T, file string, args ...string) (Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tierstat.yaml")
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags, "config", "interval", "step", "output", "format", "store")
	if err := errors.Join(os.WriteFile(path, []byte(file), 0o644), flags.Parse(append(args, "--config", path))); err != nil {
		t.Fatal(err)
	}
	return Load(flags)
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	t.Setenv("TIERSTAT_INTERVAL", "2s")
	t.Setenv("TIERSTAT_STEP", "2m")
	c, err := load(t, "interval: 1s\nstep: 1m\nretention: 1w\nformat: json\n", "--step", "3m", "-o", "rows.csv")
	if err != nil || c.Interval != 2*time.Second || c.Step != 3*time.Minute || c.Retention != 7*24*time.Hour || c.Format != "csv" || c.Every != 10*time.Second {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestTheStoreFlagBeatsAStandingPrometheus(t *testing.T) {
	if c, err := load(t, "prometheus: metrics:9090", "--store", "run"); err != nil || c.Prometheus != "" || c.Store != "run" {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestTheFile(t *testing.T) {
	c, err := load(t, "\uFEFFstore: runs\r\ntoken: 0123\r\nexpect: hit_rate >= 60%\r\ntargets:\r\n  - a=gpu-1:8000\r\n"+
		"  - {url: 'gpu-2:8000', role: decode, http: {authorization: {credentials_file: token}}}\r\n")
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Dir(c.Store)
	if !filepath.IsAbs(dir) || c.Targets[0].Name != "a" || c.Targets[1].HTTP.Authorization.CredentialsFile != filepath.Join(dir, "token") ||
		c.HTTP.Authorization.Credentials != "0123" || len(c.Expect) != 1 || c.RemoteWriteHTTP.Authorization != nil {
		t.Errorf("got %+v", c)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for file, want := range map[string]string{
		"intervall: 1s":                            `unknown key "intervall"`,
		"targets: [{url: 'a:1', roll: decode}]":    `unknown key "roll"`,
		"targets: [{url: 'a:1', role: decoder}]":   `role "decoder"`,
		"targets: ['a:1', 'http://a:1/metrics']":   "given twice",
		"http: {authorisation: {credentials: x}}":  `unknown key "authorisation"`,
		"http: {authorization: s3cret}":            "line 1",
		"interval: 5":                              "give it a unit",
		"interval: 1ms":                            "too short",
		"store: [a, b]":                            "store takes a single value",
		"expect: {hit_rate: 1}":                    "expect takes a list",
		"expect: 'hit_rate<=60'":                   "write 60%",
		"expect: ['hit_rat>0']":                    "no numeric column hit_rat",
		"by: pod":                                  "not one of fleet",
		"ascii: maybe":                             "not true or false",
		"prometheus: 'http://me:s3cret@host:port'": "not an address",
	} {
		if _, err := load(t, file); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3c") {
			t.Errorf("%s gave %v, want %s", file, err, want)
		}
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../docs/settings.md")
	for _, s := range settings {
		if err != nil || !strings.Contains(string(page), "`--"+s.name) && !strings.Contains(string(page), "`TIERSTAT_"+strings.ToUpper(s.key())+"`") {
			t.Errorf("docs/settings.md lacks %s (%v)", s.name, err)
		}
	}
}
