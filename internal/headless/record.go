// Package headless runs a recording without the dashboard: for a while, until it is stopped, or around a command.
package headless

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"tierstat/config"
	"tierstat/internal/figure"
	"tierstat/internal/history"
	"tierstat/internal/report"
	"tierstat/internal/session"
	"tierstat/internal/text"
	"tierstat/query"
	"tierstat/scrape"
)

// Result is how a recording ended.
type Result struct {
	// CommandStatus is the exit status of the command, if there was one.
	CommandStatus int
	// Expected reports whether every --expect held.
	Expected bool
}

type run struct {
	*session.Live
	config  config.Config
	console *session.Console
	// from is where this run's figures start.
	from history.Time
}

// Record records until the context ends, --duration is over, or the command has finished.
func Record(ctx context.Context, c config.Config, console *session.Console, command []string) (result Result, err error) {
	if len(command) > 0 && c.Duration > 0 {
		return result, errors.New("--duration and a command both say when to stop: give one")
	}
	child, err := prepareCommand(command, console)
	if err != nil {
		return result, err
	}
	if err := session.CheckOutput(c.Output, c.Snapshots); err != nil {
		return result, err
	}
	snapshots, err := openSnapshots(c, console)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, snapshots.close()) }()

	// A reader that closes its pipe must not kill the recording, and orphan the command.
	brokenPipes := make(chan os.Signal, 1)
	signal.Notify(brokenPipes, syscall.SIGPIPE)
	defer signal.Stop(brokenPipes)

	// An interrupt ends the recording, but the last scrape and the summary must still be made.
	steady := context.WithoutCancel(ctx)
	r := &run{config: c, console: console}
	if r.Live, err = session.Record(ctx, c, session.Hooks{Changed: r.logChange, Warn: console.Note}); err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	console.Note("recording to " + r.Dir)

	deadline := time.Now().Add(c.Duration)
	var unready []string
	if r.from = r.Began; child != nil {
		unready = r.takeBaseline(ctx)
	}
	snapshots.start(steady, r)
	switch {
	case child != nil && ctx.Err() != nil:
		return result, errors.New("interrupted before the command started")
	case child != nil:
		if result.CommandStatus, err = runCommand(child, r.Dir); err != nil {
			return result, err
		}
		r.settle(ctx)
		r.noteLateBaselines(unready)
	default:
		r.wait(ctx, deadline)
	}
	span := history.Span{From: r.from, To: max(r.from, r.Scraper.ScrapeNow(steady))}
	snapshots.finish(ctx, span.To)

	if unanswered := r.Unanswered(); unanswered != nil {
		if child == nil && ctx.Err() == nil {
			return result, unanswered
		}
		console.Note(unanswered.Error())
		result.Expected = len(c.Expect) == 0
		return result, nil
	}
	result.Expected, err = r.summarize(steady, span)
	return result, err
}

func (r *run) logChange(s scrape.Status) {
	state := "is up"
	switch {
	case s.Left:
		state = "has left"
	case s.Failure != "":
		state = "is down: " + s.Failure
	}
	r.console.Note(fmt.Sprintf("%s %s %s", time.Now().Format(time.DateTime), s.Target, state))
}

// wait keeps the status line up to date until the recording is to end.
func (r *run) wait(ctx context.Context, deadline time.Time) {
	if r.config.Duration > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	var ticks <-chan time.Time
	if session.IsTerminal(r.console.Err) {
		ticks = time.Tick(time.Second)
	}
	defer r.console.Status("")
	for began := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			r.console.Status(r.status(ctx, time.Since(began)))
		}
	}
}

func (r *run) status(ctx context.Context, elapsed time.Duration) string {
	const barWidth = 16
	progress := text.Duration(elapsed)
	if whole := r.config.Duration; whole > 0 {
		done := min(barWidth, int(barWidth*elapsed/whole))
		progress = fmt.Sprintf("[%s%s] %s of %s", strings.Repeat("#", done), strings.Repeat("-", barWidth-done), progress, text.Duration(whole))
	}
	from := max(r.from, r.Now().Add(-max(time.Minute, 4*r.config.Interval)))
	row, err := query.Total(ctx, r, query.Query{Span: history.Span{From: from}, NotBefore: r.Began, Ledger: r.config.Ledger, Audit: &figure.Audit{}})
	if err != nil {
		return progress
	}
	return fmt.Sprintf("%s  %d/%d up  hit rate %s  %s tok/s", progress, row.Up, row.Watched, text.Percent(row.HitRate()), text.Short(row.PerSecond(row.Prompt())))
}

// summarize prints this run's breakdown, and reports whether it meets the expectations.
func (r *run) summarize(ctx context.Context, span history.Span) (expected bool, err error) {
	// Traffic since an earlier run's last scrape belongs to the store, but not to this run.
	q := query.Query{Span: span, NotBefore: r.Began, By: r.config.By, Ledger: r.config.Ledger}
	rows, err := query.Rows(ctx, r, q)
	if err != nil {
		return false, err
	}
	gate := report.Gate{Expectations: r.config.Expect, Report: r.console.Note}
	write := func(w io.Writer) error {
		return report.WriteRows(report.NewRowWriter(w, r.config.Format, func() (figure.Row, error) { return query.Total(ctx, r, q) }), rows...)
	}
	if r.config.Output != "" {
		err = r.console.WriteTo(r.config.Output, nil, write)
	} else {
		var out bytes.Buffer
		err = write(&out)
		r.console.Print("\n" + out.String())
	}
	for _, row := range rows {
		gate.Check(row)
	}
	return gate.Passed(), err
}
