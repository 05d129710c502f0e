package expo

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/prometheus/common/model"
	"github.com/prometheus/prometheus/model/labels"
	"github.com/prometheus/prometheus/model/textparse"

	"tierstat/internal/engine"
	"tierstat/internal/history"
)

// spelling is a series' name and labels as written, with all else that decides their meaning.
type spelling struct {
	text                   string
	splitInstances, blocks bool
}

// meaning is what a spelling stands for. It never changes.
type meaning struct {
	// Series is nil unless it is kept; Labels are then as written.
	Series *engine.Series
	Labels labels.Labels
	// Instance is the target that the line itself names, if the decoder splits them.
	Instance string

	text string
	kind Kind
}

// maxMeanings bounds what is remembered of series that come and go.
const maxMeanings = 5000

// meanings are shared by all decoders, since the replicas of a fleet write the same series.
var meanings = struct {
	sync.Mutex
	known map[spelling]*meaning
}{known: map[spelling]*meaning{}}

func (s spelling) meaning() (*meaning, error) {
	meanings.Lock()
	defer meanings.Unlock()
	if m := meanings.known[s]; m != nil {
		return m, nil
	}
	m, err := s.parse()
	if err != nil {
		return nil, err
	}
	if len(meanings.known) == maxMeanings {
		clear(meanings.known)
	}
	meanings.known[s] = m
	return m, nil
}

func (s spelling) parse() (*meaning, error) {
	m := &meaning{text: s.text, kind: Own}
	parser := textparse.NewPromParser([]byte(s.text+" 0\n"), labels.NewSymbolTable(), false)
	if entry, err := parser.Next(); err != nil || entry != textparse.EntrySeries {
		return nil, errors.New("its labels are cut short or malformed")
	}
	parser.Labels(&m.Labels)
	if label, twice := m.Labels.HasDuplicateLabelNames(); twice {
		return nil, fmt.Errorf("it has the label %s twice", label)
	}
	m.Labels = m.Labels.WithoutEmpty()
	kept := labels.NewBuilder(m.Labels).Del(history.TargetLabel)
	if instance := m.Labels.Get(history.TargetLabel); s.splitInstances {
		m.Instance = instance
	} else if instance != "" {
		kept.Set(engine.InnerTargetLabel, instance)
	}
	if s.blocks && engine.ChangedUnit(m.Labels.Get(model.MetricNameLabel)) {
		kept.Set(engine.UnitLabel, engine.Blocks)
	}
	if s.splitInstances && strings.HasPrefix(s.text, ownPrefix) {
		return m, nil
	}
	if m.Series, m.kind = engine.Identify(kept.Labels()), Kept; m.Series == nil {
		m.kind = Other
	} else {
		m.Labels = m.Series.Labels
	}
	return m, nil
}
