package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/prometheus/tsdb/fileutil"

	"tierstat/internal/history"
)

const (
	formatVersion = 1
	manifestName  = history.ManifestName
)

// manifest is what a store knows beside its samples. It is replaced whole, never changed in place.
type manifest struct {
	Format  int              `json:"format"`
	Targets []history.Target `json:"targets"`
	Marks   []history.Mark   `json:"marks,omitempty"`
	// Losses are the spans that damage has cost.
	Losses []loss `json:"losses,omitempty"`
	// Imports are digests of the imported targets.
	Imports []string `json:"imports,omitempty"`
}

// Exists reports whether a folder is a store, of any format.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, manifestName))
	return err == nil
}

func readManifest(dir string) (manifest, error) {
	path := filepath.Join(dir, manifestName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return manifest{}, fmt.Errorf("%s is not a tierstat store: it has no %s", dir, manifestName)
	} else if err != nil {
		return manifest{}, err
	}
	// The rest of a newer format may not decode, so its number is read even then.
	var m manifest
	err = json.Unmarshal(data, &m)
	switch {
	case m.Format > formatVersion:
		return m, fmt.Errorf("%s is a store of format %d, and this tierstat reads up to format %d: upgrade tierstat", dir, m.Format, formatVersion)
	case err != nil || m.Format < 1:
		return m, fmt.Errorf("%s is damaged (%w): restore it from a copy, or record to another --store", path, cmp.Or(err, errors.New("no format number")))
	}
	return m, nil
}

// checkWritable accepts a store of a known format, and a folder that is empty or missing.
func checkWritable(dir string) error {
	if Exists(dir) {
		_, err := readManifest(dir)
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot use %s as a store: %w", dir, err)
	}
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), "tierstat.") && e.Name() != "lost+found" && !Exists(dir) {
			return fmt.Errorf("%s is not a tierstat store and is not empty (it holds %s): give --store a new or empty folder", dir, e.Name())
		}
	}
	return nil
}

func (m manifest) write(dir string) error {
	data, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	path := filepath.Join(dir, manifestName)
	f, err := os.Create(path + ".tmp")
	if err != nil {
		return err
	}
	_, err = f.Write(append(data, '\n'))
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	return fileutil.Rename(f.Name(), path)
}

func (m manifest) withTargets(targets []history.Target) manifest {
	m.Targets = slices.Clone(m.Targets)
	for _, t := range targets {
		if i, found := history.FindTarget(m.Targets, t.Name); found {
			m.Targets[i] = m.Targets[i].Updated(t)
		} else {
			m.Targets = slices.Insert(m.Targets, i, t)
		}
	}
	return m
}
