// Package config merges flags, TIERSTAT_* variables and a YAML file, in that order of precedence, into one validated struct.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	httpconfig "github.com/prometheus/common/config"
	"github.com/spf13/pflag"
	"github.com/spf13/viper"

	"tierstat/internal/endpoint"
	"tierstat/internal/engine"
	"tierstat/internal/figure"
	"tierstat/internal/report"
	"tierstat/internal/when"
)

// Config is every setting. docs/settings.md describes each under its flag's name.
type Config struct {
	Store                                        string
	Interval, Retention, Duration, Every, Settle time.Duration
	Targets                                      []endpoint.Spec
	TargetsFile, RemoteWrite, Snapshots          string

	Format        report.Format
	Output        string
	By            figure.By
	Step, Window  time.Duration
	From, To, At  when.Moment
	Phase, Ledger string
	Expect        []report.Expectation
	ASCII         bool
	Listen, Model string
	APIKey        httpconfig.Secret

	Prometheus, TargetLabel, Tenant string
	Match                           []string

	// HTTP serves targets without settings of their own.
	HTTP, PrometheusHTTP, RemoteWriteHTTP *httpconfig.HTTPClientConfig
}

// values reads settings out of viper, and gathers what is wrong with them.
type values struct {
	*viper.Viper
	problems []error
}

// Load reads the settings for a command with those flags.
func Load(flags *pflag.FlagSet) (Config, error) {
	v := &values{Viper: viper.New()}
	v.SetEnvPrefix("tierstat")
	v.AutomaticEnv()
	for _, s := range settings {
		v.SetDefault(s.key(), s.fallback)
		if flag := flags.Lookup(s.name); flag != nil {
			v.check(v.BindPFlag(s.key(), flag))
		}
	}
	file, err := readFile(v.Viper)
	if err != nil {
		return Config{}, err
	}
	c := Config{
		Store: v.GetString("store"), Targets: file.Targets, TargetsFile: v.GetString("targets_file"),
		RemoteWrite: v.address("remote_write"), Snapshots: v.GetString("snapshots"),
		Interval: v.duration("interval", 10*time.Millisecond), Retention: v.duration("retention", time.Second),
		Duration: v.duration("duration", time.Millisecond), Every: v.duration("every", 10*time.Millisecond), Settle: v.duration("settle", 0),
		Step: v.duration("step", time.Millisecond), Window: v.duration("window", time.Second),
		From: v.moment("from"), To: v.moment("to"), At: v.moment("at"),
		Output: v.GetString("output"), Phase: v.GetString("phase"), ASCII: v.toggle("ascii"),
		Format: report.Format(v.choice("format")),
		By:     figure.By(v.choice("by")),
		Ledger: v.choice("ledger"),
		Listen: v.GetString("listen"), Model: v.GetString("model"), APIKey: httpconfig.Secret(v.GetString("api_key")),
		Prometheus: v.address("prometheus"), TargetLabel: v.GetString("target_label"), Tenant: v.GetString("tenant"), Match: v.list("match"),
		HTTP: v.withCredentials(file.HTTP), PrometheusHTTP: v.withCredentials(file.PrometheusHTTP),
		RemoteWriteHTTP: withToken(file.RemoteWriteHTTP, v.GetString("remote_write_token"), ""),
	}
	if !flags.Changed("format") { // a file's name says more than a standing default
		c.Format = cmp.Or(report.FormatOf(c.Output), c.Format, report.Table)
	}
	if flags.NArg() == 0 && flags.Changed("store") && !flags.Changed("prometheus") { // a source that is asked for beats a standing one
		c.Prometheus = ""
	}
	if listed, fromVariable := v.Get("targets").(string); fromVariable {
		c.Targets = nil
		for arg := range strings.FieldsFuncSeq(listed, func(r rune) bool { return r == ',' || r == ' ' }) {
			c.Targets = append(c.Targets, endpoint.FromArg(arg))
		}
	}
	if c.Interval == 0 || c.Every == 0 {
		v.check(errors.New("interval and every cannot be empty"))
	}
	c.Expect, err = report.ParseExpectations(v.list("expect"))
	v.check(err)
	v.check(endpoint.CheckAll(c.Targets))
	return c, cmp.Or(v.problems...)
}

func (v *values) check(err error) { v.problems = append(v.problems, err) }

func (v *values) blame(key string, err error) {
	if err != nil {
		v.check(fmt.Errorf("--%s: %w", strings.ReplaceAll(key, "_", "-"), err))
	}
}

func (v *values) duration(key string, least time.Duration) time.Duration {
	if v.GetString(key) == "" {
		return 0
	}
	d, err := when.Duration(v.GetString(key))
	if err == nil && d < least {
		err = fmt.Errorf("%s is too short; the least is %s", v.GetString(key), least)
	}
	v.blame(key, err)
	return d
}

func (v *values) moment(key string) when.Moment {
	m, err := when.Parse(v.GetString(key))
	v.blame(key, err)
	return m
}

// Choices gives the values of the flags that have a fixed set.
func Choices() map[string][]string {
	return map[string][]string{
		"format": {"table", "csv", "json", "jsonl", "markdown"},
		"by":     {"fleet", "model", "role", "target", "stream", "phase"},
		"ledger": engine.LedgerNames(),
	}
}

func (v *values) choice(key string) string {
	value, allowed := v.GetString(key), Choices()[key]
	if value != "" && !slices.Contains(allowed, value) {
		v.blame(key, fmt.Errorf("%q is not one of %s", value, strings.Join(allowed, ", ")))
	}
	return value
}

func (v *values) toggle(key string) bool {
	on, err := strconv.ParseBool(cmp.Or(v.GetString(key), "false"))
	if err != nil {
		v.blame(key, fmt.Errorf("%q is not true or false", v.GetString(key)))
	}
	return on
}

func (v *values) address(key string) string {
	if v.GetString(key) != "" {
		_, err := endpoint.Parse(v.GetString(key))
		v.blame(key, err)
	}
	return v.GetString(key)
}

// list takes a lone string whole, where viper would split it at its spaces.
func (v *values) list(key string) []string {
	if lone, ok := v.Get(key).(string); ok && lone != "" {
		return []string{lone}
	}
	return v.GetStringSlice(key)
}
