package config

import (
	"strings"

	"github.com/spf13/pflag"
)

// setting is one flag, which is also a key of the file and a TIERSTAT_* variable.
type setting struct {
	name, short string
	kind        kind
	fallback    string
	// usage names the value between backquotes.
	usage string
}

type kind int

const (
	word kind = iota
	path      // in the file, it is relative to the file's folder
	list
	toggle
	secret // it has no flag, which other users of the machine could read
)

var settings = []setting{
	{"config", "", word, "", "read settings from a YAML `FILE`"},
	{"store", "", path, "", "keep the recording in `DIR` (default: a folder named after the targets)"},
	{"interval", "", word, "1s", "`TIME` between scrapes"},
	{"retention", "", word, "", "delete data older than `TIME`, such as 30d (default: keep everything)"},
	{"duration", "", word, "", "watch the targets for `TIME`"},
	{"targets-file", "", path, "", "follow the targets in a Prometheus file_sd `FILE`"},
	{"remote-write", "", word, "", "also forward samples to a remote-write `URL`"},
	{"snapshots", "", path, "", "append rows to `FILE` (.csv or .jsonl; - is standard output)"},
	{"every", "", word, "10s", "`TIME` between snapshots"},
	{"settle", "", word, "10s", "longest `TIME` to wait for the counters after a command"},

	{"format", "f", word, "", "write a `FORMAT`: table, csv, json or markdown"},
	{"output", "o", path, "", "write to `FILE`, whose extension implies the format"},
	{"by", "", word, "target", "one row for each `GROUP`: fleet, model, role, target, stream or phase"},
	{"step", "", word, "", "one row for each `TIME`, such as 1m"},
	{"from", "", word, "", "start at a `TIME`: 10m (ago), 14:30, 2026-12-25 or RFC 3339"},
	{"to", "", word, "", "end at a `TIME`"},
	{"phase", "", word, "", "keep to the phase of that `NAME`"},
	{"ledger", "", word, "", "count by that `LEDGER`, such as vllm/lookup"},
	{"expect", "", list, "", "exit 1 unless each row meets a `CONDITION`, such as 'hit_rate>=60%' (repeatable)"},
	{"at", "", word, "", "set the mark at an earlier `TIME`"},

	{"window", "", word, "", "start with figures over the last `TIME` (default 1m live, else everything)"},
	{"ascii", "", toggle, "", "draw with ASCII characters only"},
	{"listen", "", word, "", "only serve the simulated fleet, on `ADDR`"},
	{"model", "", word, "", "probe the model of that `NAME` (default: the server's first)"},

	{"prometheus", "", word, "", "read from the Prometheus, Thanos, Mimir or VictoriaMetrics at `URL`"},
	{"match", "", list, "", "narrow --prometheus by a label `MATCHER`, such as job=vllm (repeatable)"},
	{"target-label", "", word, "instance", "the `LABEL` that names a target on --prometheus"},
	{"tenant", "", word, "", "the tenant `ID` for --prometheus and --remote-write"},

	{"token-file", "", path, "", "send the bearer token in `FILE` (or set TIERSTAT_TOKEN)"},
	{"username", "", word, "", "send basic auth as `USER`, with TIERSTAT_PASSWORD"},
	{"header", "", list, "", "send a `HEADER`, written 'Name: value' (repeatable)"},
	{"ca-file", "", path, "", "trust the certificate authority in `FILE`"},
	{"cert-file", "", path, "", "present the client certificate in `FILE`"},
	{"key-file", "", path, "", "the client certificate's key `FILE`"},
	{"proxy", "", word, "", "connect through the proxy at `URL`"},
	{"token", "", secret, "", ""},
	{"password", "", secret, "", ""},
	{"remote-write-token", "", secret, "", ""},
	{"api-key", "", secret, "", ""},
}

// key is the setting's name in the file.
func (s setting) key() string { return strings.ReplaceAll(s.name, "-", "_") }

// AddFlags defines the flags of the named settings.
func AddFlags(flags *pflag.FlagSet, names ...string) {
	flags.SortFlags = false
	for _, name := range names {
		for _, s := range settings {
			switch {
			case s.name != name || flags.Lookup(name) != nil:
			case s.kind == list:
				flags.StringArrayP(s.name, s.short, nil, s.usage)
			case s.kind == toggle:
				flags.BoolP(s.name, s.short, false, s.usage)
			default:
				flags.StringP(s.name, s.short, s.fallback, s.usage)
			}
		}
	}
}
