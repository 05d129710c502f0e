package headless

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"tierstat/internal/session"
)

// prepareCommand finds the command before anything is recorded. It returns nil if there is none.
func prepareCommand(args []string, console *session.Console) (*exec.Cmd, error) {
	if len(args) == 0 {
		return nil, nil
	}
	if _, err := exec.LookPath(args[0]); err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", args[0], errors.Unwrap(err))
	}
	child := exec.Command(args[0], args[1:]...) //nolint:noctx // it is stopped by the signals that are passed on
	child.Stdin, child.Stdout, child.Stderr = console.In, console.Out, console.Err
	return child, nil
}

// runCommand passes signals on to the command, and returns its status as a shell would.
func runCommand(child *exec.Cmd, store string) (status int, err error) {
	if store, err = filepath.Abs(store); err != nil {
		return 0, err
	}
	child.Env = append(os.Environ(), "TIERSTAT_STORE="+store)
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	defer signal.Stop(signals)
	if err := child.Start(); err != nil {
		return 0, fmt.Errorf("cannot run %s: %w", child.Args[0], err)
	}
	exited := make(chan error, 1)
	go func() { exited <- child.Wait() }()
	for heard := false; ; {
		select {
		case s := <-signals:
			// The terminal sends its keys' signals to the command too, and twice would mean "stop at once".
			// One sent with kill looks the same, so a second is always passed on.
			fromKeys := s == syscall.SIGINT || s == syscall.SIGQUIT
			if heard || !fromKeys || !inForeground() {
				_ = child.Process.Signal(s) // it may have just exited
			}
			heard = heard || fromKeys
		case err := <-exited:
			if child.ProcessState == nil {
				return 0, err
			}
			if wait, ok := child.ProcessState.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
				return 128 + int(wait.Signal()), nil
			}
			return child.ProcessState.ExitCode(), nil
		}
	}
}

func inForeground() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer func() { _ = tty.Close() }()
	group, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}
