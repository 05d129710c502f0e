package testkit

import (
	"os"
	"os/exec"
	"testing"
)

// Program finds a program that an integration test needs. Without it the test is skipped, except in CI.
func Program(t *testing.T, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("TIERSTAT_TEST_ALL") != "" {
		t.Fatalf("%s is not installed", name)
	} else if err != nil {
		t.Skipf("%s is not installed", name)
	}
	return path
}
