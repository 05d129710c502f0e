package saved

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tierstat/internal/text"
)

// statistic matches the columns that are not labels.
var statistic = regexp.MustCompile(`(?i)^(|endpoint|type|metric|unit|description|buckets|total|rate(_\w+)?|avg|min|max|std|p\d+(_estimate)?|(count|sum)(_rate)?)$`)

// csvExport reads the sections of AIPerf's CSV, each under a header of its own.
type csvExport struct {
	benchmark
	header []string
	row    []string
	seen   map[string]bool
	// infos are the info series so far. Their rows come one label at a time.
	infos []family
	// decimalComma is how a spreadsheet that separates with semicolons writes numbers.
	decimalComma bool
}

func (r *reader) aiperfCSV(f file, content io.Reader, separator rune) error {
	rows := csv.NewReader(content)
	rows.Comma, rows.FieldsPerRecord, rows.LazyQuotes, rows.TrimLeadingSpace = separator, -1, true, separator != '\t'
	e := &csvExport{decimalComma: separator == ';', seen: map[string]bool{}}
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := e.add(row); err != nil {
			line, _ := rows.FieldPos(0)
			return f.blameLine(line, err)
		}
	}
	one := 1.0
	for _, info := range e.infos {
		if err := e.setGauge(info, placeholder(1), gauge{&one, 1, 1}); err != nil {
			return err
		}
	}
	return r.addBenchmark(f, &e.benchmark, csvRank, placeholder(0))
}

func isHeader(row []string) bool {
	has := func(name string) bool {
		return slices.ContainsFunc(row, func(cell string) bool { return strings.EqualFold(strings.Trim(cell, " \"\r\n"), name) })
	}
	return has("Endpoint") && has("Metric")
}

func (e *csvExport) cell(column string) string {
	if i := slices.IndexFunc(e.header, func(h string) bool { return strings.EqualFold(h, column) }); i >= 0 && i < len(e.row) {
		return e.row[i]
	}
	return ""
}

func (e *csvExport) add(row []string) error {
	for i := range row {
		row[i] = strings.TrimSpace(row[i])
	}
	e.row = row
	first := row[max(0, slices.IndexFunc(row, func(cell string) bool { return cell != "" }))]
	if id, ok := strings.CutPrefix(first, "# benchmark_id:"); ok && strings.TrimSpace(id) != "None" {
		e.id = strings.TrimSpace(id)
	}
	if isHeader(row) {
		e.header = row
		return nil
	}
	f := family{e.cell("Endpoint"), e.cell("Metric"), map[string]string{}}
	if strings.HasPrefix(first, "#") || !keptFamily(f.name) {
		return nil
	}
	if key := e.cell("Key"); key != "" && e.cell("Type") == "" {
		e.addInfo(f, key, e.cell("Value"))
		return nil
	}
	for i, column := range e.header[:min(len(e.header), len(row))] {
		if row[i] != "" && !statistic.MatchString(column) {
			f.labels[column] = row[i]
		}
	}
	identity := fmt.Sprint(f, e.cell("Type"))
	if e.seen[identity] {
		return fmt.Errorf("%s has a second row with the same labels; delete one, or keep two exports in two files", f.name)
	}
	e.seen[identity] = true
	var errs []error
	number := func(column string) *float64 {
		x, err := e.number(column)
		errs = append(errs, err)
		return &x
	}
	var err error
	switch kind := strings.ToLower(e.cell("Type")); {
	case !slices.Contains([]string{"counter", "histogram", "gauge", "unknown"}, kind):
		err = fmt.Errorf("the type of %s is %q, not counter, gauge or histogram; use AIPerf's own file", f.name, text.Excerpt(kind))
	case kind == "counter":
		err = e.setAmounts(f, placeholder(1), amounts{Total: number("total")})
	case kind == "histogram" && e.cell("sum") != "":
		err = e.setAmounts(f, placeholder(1), amounts{Sum: *number("sum"), Count: number("count"), Buckets: e.buckets()})
	case kind != "histogram" && e.cell("avg") != "":
		err = e.setGauge(f, placeholder(1), gauge{number("avg"), *number("min"), *number("max")})
	}
	return cmp.Or(append(errs, err)...)
}

// addInfo starts a new series when a label comes again: nothing else tells the ranks apart.
func (e *csvExport) addInfo(f family, key, value string) {
	n := len(e.infos) - 1
	if n < 0 || e.infos[n].endpoint != f.endpoint || e.infos[n].name != f.name || e.infos[n].labels[key] != "" {
		e.infos, n = append(e.infos, f), n+1
	}
	e.infos[n].labels[key] = value
}

func (e *csvExport) buckets() map[string]float64 {
	buckets := map[string]float64{}
	for pair := range strings.SplitSeq(e.cell("buckets"), ";") {
		bound, count, _ := strings.Cut(pair, "=")
		if n, err := strconv.ParseFloat(count, 64); err == nil {
			buckets[bound] = n
		}
	}
	return buckets
}

var (
	spacing       = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "", "'", "", "\u2019", "")
	groupedCommas = regexp.MustCompile(`^-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$`)
	groupedPoints = regexp.MustCompile(`^-?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$`)
	shortened     = regexp.MustCompile(`^\d([.,]\d{0,5})?[eE]\+?\d+$`)
)

// number reads a cell as AIPerf wrote it, or as a spreadsheet saved it again.
func (e *csvExport) number(column string) (float64, error) {
	cell := e.cell(column)
	s := spacing.Replace(cell)
	// Counts are whole, so in one a mark before three digits groups them, whichever mark it is.
	whole := column == "total" || column == "count"
	once := strings.Count(s, ",")+strings.Count(s, ".") == 1
	switch {
	case whole && shortened.MatchString(s):
		return 0, fmt.Errorf("the %s of %s is %s: a spreadsheet has rounded it; use AIPerf's own file", column, e.cell("Metric"), cell)
	case groupedCommas.MatchString(s) && (!once || !e.decimalComma || whole && !strings.HasSuffix(s, "000")):
		s = strings.ReplaceAll(s, ",", "")
	case groupedPoints.MatchString(s) && (!once || whole && (e.decimalComma || !strings.HasSuffix(s, "000"))):
		s = strings.ReplaceAll(s, ".", "")
	}
	x, err := strconv.ParseFloat(strings.Replace(s, ",", ".", 1), 64)
	if err != nil {
		return 0, fmt.Errorf("the %s of %s is %q, which is not a number; use AIPerf's own file", column, e.cell("Metric"), text.Excerpt(cell))
	}
	return x, nil
}
