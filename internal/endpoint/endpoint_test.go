package endpoint

import (
	"strings"
	"testing"
)

func TestAddressesAsPeopleTypeThem(t *testing.T) {
	for arg, want := range map[string]string{
		":8000":                         "localhost:8000 http://localhost:8000/metrics",
		"gpu:8000":                      "gpu:8000 http://gpu:8000/metrics",
		"[::1]:8000/":                   "[::1]:8000 http://[::1]:8000/metrics",
		"https://gpu/v1/":               "gpu https://gpu/metrics",
		"http://gw/llm/v1":              "gw/llm/metrics http://gw/llm/metrics",
		"gpu:8000/stats?model=a":        "gpu:8000/stats http://gpu:8000/stats?model=a",
		"a=http://me:pw@gpu:8000":       "a http://gpu:8000/metrics",
		"http://me:p=w@gpu:8000":        "gpu:8000 http://gpu:8000/metrics",
		"me:p=w@gpu:8000":               "gpu:8000 http://gpu:8000/metrics",
		"pods=dns+http://llm.test:8000": "pods dnshttp://llm.test:8000/metrics",
	} {
		if spec := FromArg(arg); spec.Check() != nil || spec.Label()+" "+spec.Page() != want {
			t.Errorf("%s gave %s %s (%v), want %s", arg, spec.Label(), spec.Page(), spec.Check(), want)
		}
	}
}

func TestErrorsKeepSecrets(t *testing.T) {
	for _, arg := range []string{"http://me:s3cret@gpu:port", "http://me:s3/cret@gpu", "me:s3cret#@gpu:1", "ftp://s3cret@gpu", "http://gpu:x/?key=s3cret"} {
		if err := FromArg(arg).Check(); err == nil || strings.Contains(err.Error(), "s3") || strings.Contains(err.Error(), "cret") {
			t.Errorf("%s gave %v", arg, err)
		}
	}
}

func TestATargetCannotBeGivenTwice(t *testing.T) {
	for _, args := range [][2]string{{":8000", "b=http://localhost:8000/metrics"}, {"a=:1", "a=:2"}} {
		if CheckAll([]Spec{FromArg(args[0]), FromArg(args[1])}) == nil {
			t.Errorf("%v was accepted", args)
		}
	}
}
