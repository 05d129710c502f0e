// Bench measures a built tierstat beside Prometheus and VictoriaMetrics, on Linux, and prints the results as Markdown.
//
//	bench TIERSTAT [record|steady|dashboard|day|week|month|log]...
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
)

type bench struct {
	ctx           context.Context
	tierstat, dir string
}

func main() {
	log.SetFlags(log.Ltime)
	if len(os.Args) < 2 {
		log.Fatal("usage: bench TIERSTAT [record|steady|dashboard|day|week|month|log]...")
	}
	// Ending the context kills whatever a failed measurement has left running.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	b := &bench{ctx, must(filepath.Abs(os.Args[1])), must(os.MkdirTemp("", "tierstat-bench"))}
	defer func() { check(os.RemoveAll(b.dir)) }()
	fmt.Println("| Work | Measured |\n|---|---|")
	for _, part := range []struct {
		name string
		run  func()
	}{{"record", b.record}, {"steady", b.steady}, {"dashboard", b.dashboard}, {"day", b.day}, {"week", b.week}, {"month", b.month}, {"log", b.log}} {
		if len(os.Args) == 2 || slices.Contains(os.Args[2:], part.name) {
			log.Println("measuring", part.name)
			part.run()
		}
	}
}

func result(work, format string, args ...any) {
	fmt.Printf("| %s | %s |\n", work, fmt.Sprintf(format, args...))
}

// A measurement that fails has no value, so errors end the run.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
