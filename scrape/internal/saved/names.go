package saved

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// moments are words that name a point in a run, not a server.
	moments = regexp.MustCompile(`(?i)(^|[^a-z])(?:(before|pre|start|begin|initial|baseline)|after|post|end|final|finish|stop|mid|middle|during)` +
		`(?:run|test|load|bench|benchmark)?($|[^a-z])`)
	camelHump = regexp.MustCompile(`([a-z])([A-Z])`)

	// Any other dotted word may name a server or a moment, as in before.gpu1.txt.
	usualExtensions = regexp.MustCompile(`(?i)(\.(txt|text|prom|metrics|om|log|out|json|jsonl|csv|tar|tgz))+$`)
	shortExtension  = regexp.MustCompile(`\.[a-zA-Z]{1,4}$`)

	digits       = regexp.MustCompile(`\d{1,19}`)
	serverNumber = regexp.MustCompile(`(?i)(gpu|node|pod|worker|replica|host|port|rank|dp|prefill|decode)[-_.]?$`)
)

// stem is a name without its extensions.
func stem(name string) string {
	name = strings.TrimSuffix(name, ".gz")
	extension := usualExtensions.FindString(name)
	if other := shortExtension.FindString(name); extension == "" && !moments.MatchString(other) {
		extension = other
	}
	return strings.TrimSuffix(name, extension)
}

func tidy(name string) string { return strings.Trim(name, "-_.@ /") }

// withoutMoment removes the last word such as "before" from a path.
func withoutMoment(name string) (rest string, early, found bool) {
	for _, words := range []string{name, camelHump.ReplaceAllString(name, "${1}_$2")} {
		if all := moments.FindAllStringSubmatchIndex(words, -1); all != nil {
			m := all[len(all)-1]
			return words[:m[3]] + words[m[6]:], m[4] >= 0, true
		}
	}
	return name, false, false
}

// series is the part of a dump's path that stays the same from one dump of a server to the next.
func (f file) series() string {
	name := stem(f.path)
	if rest, _, found := withoutMoment(name); found {
		return rest
	}
	numbers := digits.FindAllStringIndex(name, -1)
	if numbers == nil {
		return name
	}
	running := numbers[len(numbers)-1]
	if n := len(numbers); n > 1 && numbers[n-2][0] > strings.LastIndex(name, "/") && serverNumber.MatchString(name[:running[0]]) {
		running = numbers[n-2]
	}
	return name[:running[0]] + name[running[1]:]
}

// nameOf is the last telling part of a path.
func nameOf(p string) string {
	parts := strings.Split(p, "/")
	for _, part := range slices.Backward(parts) {
		if name := tidy(stem(part)); name != "" && !slices.Contains([]string{"metrics", "metric", "raw", "dump"}, strings.ToLower(name)) {
			return name
		}
	}
	return "metrics"
}

func commonName(dumps []*dump) string {
	if len(dumps) == 1 {
		return nameOf(stem(dumps[0].path))
	}
	if series := dumps[0].series(); !slices.ContainsFunc(dumps, func(d *dump) bool { return d.series() != series }) {
		return nameOf(series)
	}
	return nameOf(path.Dir(dumps[0].path))
}
