package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (b *bench) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.ctx, name, args...)
	cmd.Dir, cmd.Env = b.dir, append(os.Environ(), "XDG_DATA_HOME="+b.dir, "XDG_CONFIG_HOME="+b.dir, "TERM=xterm-256color")
	return cmd
}

// cpuTime is the user and system time that a running process has had.
func cpuTime(pid int) time.Duration {
	const tick = 10 * time.Millisecond
	_, after, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))), ") ")
	fields := strings.Fields(after)
	return time.Duration(must(strconv.Atoi(fields[11]))+must(strconv.Atoi(fields[12]))) * tick
}

// memory is a line of a process's status in MiB, or zero once it has ended.
func memory(pid int, line string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if m := regexp.MustCompile(line + `:\s+(\d+) kB`).FindSubmatch(status); m != nil {
		return float64(must(strconv.Atoi(string(m[1])))) / 1024
	}
	return 0
}

// runToEnd returns a command's wall time and its peak memory, without mapped files.
func runToEnd(cmd *exec.Cmd) (took time.Duration, peak float64) {
	began, done := time.Now(), make(chan error)
	check(cmd.Start())
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			check(err)
			return time.Since(began).Round(10 * time.Millisecond), peak
		case <-time.After(20 * time.Millisecond):
			peak = max(peak, memory(cmd.Process.Pid, "RssAnon"))
		}
	}
}

func median(runs int, work func()) time.Duration {
	times := make([]time.Duration, runs)
	for i := range times {
		began := time.Now()
		work()
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[runs/2].Round(100 * time.Microsecond)
}
