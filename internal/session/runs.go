package session

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tierstat/config"
	"tierstat/internal/endpoint"
)

// Run is one side of a comparison.
type Run struct {
	Name    string
	Sources []string
	Config  config.Config
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// ParseRuns reads each [NAME=]SOURCE[@PHASE].
func ParseRuns(args []string, c config.Config) []Run {
	runs, paths := make([]Run, len(args)), make([][]string, len(args))
	for i, source := range args {
		run := Run{Config: c}
		if !exists(source) {
			run.Name, source = endpoint.CutName(source)
		}
		shown := endpoint.Spec{URL: source}.Label()
		if !IsURL(source) {
			shown = source
			if at := strings.LastIndex(source, "@"); at >= 0 && !exists(source) {
				source, run.Config.Phase = source[:at], source[at+1:]
			}
		}
		if source != "" && (source != "prometheus" || c.Prometheus == "") {
			run.Sources = []string{source}
		}
		if source != "prometheus" {
			run.Config.Prometheus = ""
		}
		runs[i], paths[i] = run, strings.Split(filepath.Clean(shown), "/")
	}
	// Folders and file names that all sides share tell nothing.
	for _, end := range []func([]string) int{func([]string) int { return 0 }, func(p []string) int { return len(p) - 1 }} {
		for !slices.ContainsFunc(paths, func(p []string) bool { return len(p) < 2 || p[end(p)] != paths[0][end(paths[0])] }) {
			for i, p := range paths {
				paths[i] = slices.Delete(p, end(p), end(p)+1)
			}
		}
	}
	for i := range runs {
		runs[i].Name = cmp.Or(runs[i].Name, strings.Join(paths[i], "/"))
	}
	return runs
}
