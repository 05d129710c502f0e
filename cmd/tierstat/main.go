// Tierstat shows where an LLM server's prompt tokens come from, and whether its counters can be trusted.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"tierstat/config"
	"tierstat/internal/session"
)

// version is set by make dist.
var version string

// exitStatus ends the program without a message.
type exitStatus int

const (
	checkFailed exitStatus = 1
	couldNotDo  exitStatus = 2
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() {
	// Most of the heap is samples, which cost the collector nothing to scan, so collecting sooner is nearly free.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
	}
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	status := run(ctx, &session.Console{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}, os.Args[1:])
	stop()
	os.Exit(status)
}

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := a.dashboardCommand()
	root.AddCommand(a.demoCommand(), a.recordCommand(), a.viewCommand(), a.reportCommand(), a.auditCommand(), a.compareCommand(),
		a.probeCommand(), a.markCommand(), a.lsCommand(), a.importCommand(), a.exportCommand())
	root.Version, root.SilenceErrors, root.SilenceUsage = buildVersion(), true, true
	return root
}

func run(ctx context.Context, console *session.Console, args []string) int {
	root := (&app{console}).rootCommand()
	root.SetArgs(args)
	root.SetOut(console.Out)
	root.SetErr(console.Err)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	err := root.ExecuteContext(ctx)
	if status, ok := errors.AsType[exitStatus](err); ok || err == nil {
		return int(status)
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	console.Status("")
	console.Note(err.Error())
	return int(couldNotDo)
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

type app struct{ *session.Console }

// The flags that commands share.
var (
	outputFlags     = []string{"format", "output"}
	rangeFlags      = []string{"from", "to", "phase"}
	scrapeFlags     = []string{"interval", "targets-file"}
	prometheusFlags = []string{"prometheus", "match", "target-label", "tenant"}
	credentialFlags = []string{"token-file", "username", "header", "ca-file", "cert-file", "key-file", "proxy"}
)

// command gives a command its flags, and runs it with the settings that they and the environment make.
func command(cmd *cobra.Command, do func(context.Context, config.Config, []string) error, flags ...[]string) *cobra.Command {
	for _, names := range append(flags, []string{"store", "config"}) {
		config.AddFlags(cmd.Flags(), names...)
	}
	for name, values := range config.Choices() {
		if cmd.Flags().Lookup(name) != nil {
			cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
		}
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := config.Load(cmd.Flags())
		if err != nil {
			return err
		}
		return do(cmd.Context(), c, args)
	}
	return cmd
}

// sourceCommand is a command that reads sources.
func sourceCommand(cmd *cobra.Command, do func(context.Context, config.Config, []string) error, flags ...[]string) *cobra.Command {
	return command(cmd, do, append(flags, []string{"duration"}, scrapeFlags, prometheusFlags, credentialFlags)...)
}

// withSource opens a command's sources for the length of a call.
func (a *app) withSource(ctx context.Context, c config.Config, args []string, use func(*session.Source) error) error {
	opener := session.Opener{Config: c, Console: a.Console}
	source, err := opener.Open(ctx, args)
	if err != nil {
		return err
	}
	err = use(source)
	return errors.Join(err, opener.Finish(ctx, source))
}

// takes checks the number of arguments, and says what is wanted.
func takes(least, most int, wanted string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("%s takes %s; see %s --help", cmd.Name(), wanted, cmd.CommandPath())
		}
		return nil
	}
}
