package saved

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"tierstat/internal/text"
)

// shiftTrailingDates handles a loop that prints the date after each page, not before.
func (s *splitter) shiftTrailingDates() {
	n := len(s.done)
	if n < 2 || s.done[0].at != 0 || s.done[n-1].failure == "" {
		return
	}
	for i := range n - 1 {
		s.done[i].at = s.done[i+1].at
	}
	s.done = s.done[:n-1]
}

// partRounds handles a loop that prints the date once and then fetches several servers.
func (s *splitter) partRounds() {
	var rounds [][]*dump
	servers := 0
	for _, d := range s.done {
		if d.pod != "" || d.at == 0 && rounds == nil {
			return
		} else if d.at != 0 {
			rounds = append(rounds, nil)
		}
		rounds[len(rounds)-1] = append(rounds[len(rounds)-1], d)
		servers = max(servers, len(rounds[len(rounds)-1]))
	}
	whole := slices.DeleteFunc(slices.Clone(rounds), func(round []*dump) bool { return len(round) < servers })
	if servers < 2 || len(whole) < 2 || 2*len(whole) < len(rounds) {
		return
	}
	s.done = slices.Concat(whole...)
	for i, d := range s.done {
		d.at, d.pod = whole[i/servers][0].at, fmt.Sprintf("%s-%d", nameOf(stem(d.path)), i%servers+1)
	}
	s.Note(fmt.Sprintf("%s has %d pages after each date, which are read as %[2]d servers; %d of its %d rounds have them all", s.done[0].path, servers, len(whole), len(rounds)))
}

// loneWord could name a server, and has no room for a URL's password or query.
var loneWord = regexp.MustCompile(`^\w[\w.:/-]*$`)

// heading remembers a line such as "== gpu1".
func (s *splitter) heading(line []byte) {
	if len(line) > longestDate {
		return
	}
	if word := bytes.Trim(line, decoration+":"); !bytes.Contains(word, []byte(" ")) && loneWord.Match(word) {
		s.lastHeading = append(s.lastHeading[:0], word...)
	}
}

// partByHeadings handles a loop that names each server above its page. Words such as "before" explain no fall of a counter.
func (s *splitter) partByHeadings() {
	pages, servers := good(s.done), map[string][]*dump{}
	for _, d := range pages {
		if d.pod != "" || d.heading == "" {
			return
		}
		servers[d.heading] = append(servers[d.heading], d)
	}
	apart := 0
	for _, own := range servers {
		if apart += breaks(own); len(own) < 2 {
			return
		}
	}
	if apart >= breaks(pages) {
		return
	}
	for i, d := range pages {
		if d.pod = d.heading; d.at == 0 && i > 0 { // one date for each round
			d.at = pages[i-1].at
		}
	}
	s.done = pages
	s.Note(pages[0].path + " is read as the servers that it names above its pages: " + text.List(slices.Sorted(maps.Keys(servers))))
}
