package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"tierstat/config"
	"tierstat/internal/engine"
	kit "tierstat/internal/testkit"
)

const repository = "../.."

var (
	fenced = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
	link   = regexp.MustCompile(`\]\(([\w./-]*)(#[\w-]+)?\)`)
)

func manual(t *testing.T) map[string]string {
	paths, err := filepath.Glob(repository + "/docs/*.md")
	kit.Must(t, err)
	pages := map[string]string{}
	for _, path := range append(paths, repository+"/README.md") {
		content, err := os.ReadFile(path)
		kit.Must(t, err)
		pages[path] = string(content)
	}
	return pages
}

// accepts has the shell split a command line, and the program check its flags and their values.
func accepts(h home, line string) {
	h.t.Helper()
	out, err := h.command("sh", "-c", `tierstat() { printf '%s\n' "$@"; }; `+line).Output()
	kit.Must(h.t, err)
	cmd, args, err := (&app{}).rootCommand().Find(strings.Split(strings.TrimSpace(string(out)), "\n"))
	if err == nil {
		err = cmd.ParseFlags(args)
	}
	if err == nil {
		_, err = config.Load(cmd.Flags())
	}
	if err := errors.Join(err, cmd.ValidateArgs(cmd.Flags().Args())); err != nil {
		h.t.Errorf("%s: %v", line, err)
	}
}

func TestExamplesInTheManual(t *testing.T) {
	h := newHome(t)
	t.Setenv("XDG_CONFIG_HOME", h.dir)
	kit.Must(t, os.CopyFS(filepath.Join(h.dir, "docs"), os.DirFS(repository+"/docs")))
	for path, page := range manual(t) {
		for _, block := range fenced.FindAllStringSubmatch(page, -1) {
			switch content := block[2]; block[1] {
			case "console":
				command, want, _ := strings.Cut(strings.TrimPrefix(content, "$ "), "\n")
				if got, err := h.command("sh", "-c", command).Output(); err != nil || string(got) != want {
					t.Errorf("%s: %s gave (%v)\n%s", path, command, err, got)
				}
			case "yaml":
				kit.Must(t, os.WriteFile(filepath.Join(h.dir, "example.yaml"), []byte(content), 0o644))
				accepts(h, "tierstat record --config "+filepath.Join(h.dir, "example.yaml"))
			case "sh":
				for _, line := range regexp.MustCompile(`(?m)^tierstat .*`).FindAllString(content, -1) {
					accepts(h, line)
				}
			}
		}
	}
}

func TestEveryCommandHasAnExample(t *testing.T) {
	h, root := newHome(t), (&app{}).rootCommand()
	t.Setenv("XDG_CONFIG_HOME", h.dir)
	for _, cmd := range append(root.Commands(), root) {
		if cmd.Example == "" {
			t.Errorf("%s has no example", cmd.Name())
		}
		for line := range strings.Lines(cmd.Example) {
			accepts(h, line)
		}
	}
}

func TestTheManualIsWhole(t *testing.T) {
	pages := manual(t)
	for path, page := range pages {
		for _, l := range link.FindAllStringSubmatch(page, -1) {
			target := path
			if l[1] != "" {
				target = filepath.Join(filepath.Dir(path), l[1])
			}
			content, err := os.ReadFile(target)
			if heading := strings.Replace(strings.ReplaceAll(l[2], "-", " "), "#", "# ", 1); err != nil || !strings.Contains(strings.ToLower(string(content)), heading) {
				t.Errorf("%s links to %s%s, which does not exist", path, l[1], l[2])
			}
		}
	}
	for _, e := range engine.All {
		for _, ledger := range e.Ledgers {
			if !strings.Contains(pages[repository+"/docs/engines.md"], ledger.Name) {
				t.Errorf("the page on engines lacks %s", ledger.Name)
			}
		}
		for _, rule := range e.Rules {
			if !strings.Contains(pages[repository+"/docs/audit.md"], rule.ID) {
				t.Errorf("the page on the audit lacks %s", rule.ID)
			}
		}
	}
}
