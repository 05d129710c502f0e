package saved

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"tierstat/internal/history"
	"tierstat/internal/text"
)

const (
	maxFiles = 1_000_000
	// maxNesting allows a gzipped member in a gzipped archive.
	maxNesting = 3
	// Past freeExpansion, a file may unpack to maxRatio times the bytes read of it.
	maxRatio      = 700
	freeExpansion = 64 << 20
	maxLine       = 64 << 20
	headSize      = 32 << 10
)

// StdinName stands for standard input in messages.
const StdinName = "stdin"

func (r *reader) input(in Input) error {
	if in.Path == "-" {
		return r.source(file{StdinName, in.Name, true}, r.Stdin, 0)
	}
	info, err := os.Stat(in.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: no such file or folder", in.Path)
	} else if err != nil {
		return err
	}
	if !info.IsDir() {
		return r.onDisk(file{in.Path, in.Name, true})
	}
	return fs.WalkDir(os.DirFS(in.Path), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("%s: %w", in.Path, err)
		}
		if hidden(name) && entry.IsDir() {
			return fs.SkipDir
		}
		full := filepath.Join(in.Path, name)
		if info, err := os.Stat(full); hidden(name) || err != nil || !info.Mode().IsRegular() {
			return nil //nolint:nilerr // a dangling link is no file
		}
		return r.onDisk(file{full, in.Name, false})
	})
}

func hidden(name string) bool {
	base := path.Base(name)
	return base != "." && strings.HasPrefix(base, ".") || base == "__MACOSX"
}

func (r *reader) onDisk(f file) (err error) {
	if resolved, err := filepath.EvalSymlinks(f.path); err == nil {
		if resolved, _ = filepath.Abs(resolved); r.seen[resolved] {
			return nil
		}
		r.seen[resolved] = true
	}
	opened, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, opened.Close()) }()
	info, err := opened.Stat()
	if err != nil {
		return err
	}
	return r.source(f, opened, info.Size())
}

// readerFunc lets a function count or guard a stream.
type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (r *reader) source(f file, raw io.Reader, size int64) error {
	var read int64
	return r.unpack(f, readerFunc(func(p []byte) (int, error) {
		n, err := raw.Read(p)
		read += int64(n)
		r.Progress(f.path, read, size)
		return n, cmp.Or(r.ctx.Err(), err)
	}), &expansion{packed: &read}, 0)
}

// expansion refuses a compression bomb.
type expansion struct {
	packed   *int64
	unpacked int64
}

func (e *expansion) guard(from io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		n, err := from.Read(p)
		if e.unpacked += int64(n); e.unpacked > freeExpansion+maxRatio**e.packed {
			return n, fmt.Errorf("it unpacks to over %d times its size, which is the limit; unpack it yourself if it is genuine", maxRatio)
		}
		return n, err
	})
}

// located is an error that already names its file.
type located struct{ error }

func (f file) blame(err error) error {
	if _, ok := errors.AsType[located](err); ok || err == nil {
		return err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it is cut short; copy it again")
	}
	return located{fmt.Errorf("%s: %w", f.path, err)}
}

func (f file) blameLine(line int, err error) error {
	return located{fmt.Errorf("%s:%d: %w", f.path, line, err)}
}

func peek(from io.Reader) (*bufio.Reader, []byte, error) {
	buffered := bufio.NewReaderSize(from, headSize)
	head, err := buffered.Peek(headSize)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return buffered, head, err
}

func (r *reader) unpack(f file, from io.Reader, e *expansion, depth int) error {
	if r.files++; r.files > maxFiles {
		return f.blame(fmt.Errorf("there are over %s files, which is the limit", text.Count(maxFiles)))
	}
	buffered, head, err := peek(from)
	if err != nil {
		return f.blame(err)
	}
	zipped, tarred := bytes.HasPrefix(head, []byte{0x1f, 0x8b}), len(head) > 262 && string(head[257:262]) == "ustar"
	switch {
	case (zipped || tarred) && depth >= maxNesting:
		r.passOver(f, "an archive within an archive; unpack the outer one", true)
		return nil
	case zipped:
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return f.blame(err)
		}
		return r.unpack(f, e.guard(unzipped), e, depth+1)
	case tarred:
		return f.blame(r.archive(f, buffered, e, depth+1))
	}
	return f.blame(r.parse(f, transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))))
}

func (r *reader) archive(f file, from io.Reader, e *expansion, depth int) error {
	for members := tar.NewReader(from); ; {
		member, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if member.Typeflag != tar.TypeReg || hidden(member.Name) {
			continue
		}
		if err := r.unpack(file{f.path + path.Clean("/"+member.Name), f.name, false}, members, e, depth); err != nil {
			return err
		}
	}
}

// aiperfSeparator finds the header of AIPerf's CSV, and returns what separates its cells, or zero.
func aiperfSeparator(head []byte) rune {
	for line := range bytes.Lines(head) {
		for _, separator := range ",;\t" {
			if bytes.ContainsRune(line, separator) && isHeader(strings.Split(string(line), string(separator))) {
				return separator
			}
		}
	}
	return 0
}

var returnsToNewlines = runes.Map(func(c rune) rune {
	if c == '\r' {
		return '\n'
	}
	return c
})

func (r *reader) parse(f file, decoded io.Reader) error {
	content, head, err := peek(decoded)
	if err != nil {
		return err
	}
	head = bytes.TrimSpace(head)
	has := func(s string) bool { return bytes.Contains(head, []byte(s)) }
	object := bytes.HasPrefix(head, []byte("{"))
	switch {
	case len(head) == 0:
		r.failedDump(f, "empty", stamp{})
	case bytes.HasPrefix(head, []byte("PAR1")):
		r.passOver(f, "Parquet is not read; use the JSON, CSV or JSONL export", false)
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		r.passOver(f, "a zip archive or a workbook; unzip it, or save it as CSV", false)
	case bytes.IndexByte(head[:min(len(head), 512)], 0) >= 0:
		r.passOver(f, "not text", false)
	case has("\r") && !has("\n"): // as Excel's "CSV (Macintosh)" ends its lines
		return r.parse(f, transform.NewReader(content, returnsToNewlines))
	case object && path.Base(f.path) == history.ManifestName && has(`"format"`):
		r.passOver(file{path: path.Dir(f.path)}, "a tierstat store, which must be given by itself: unpacked, and without NAME=", true)
	case object && has(`"endpoint_url"`) && has(`"timestamp_ns"`) && has(`"metrics"`):
		return r.aiperfLines(f, content)
	case object && (has(`"endpoints_configured"`) || has(`"endpoint_url"`) && has(`"series"`)):
		return r.aiperfJSON(f, content)
	case has("\n" + history.TargetSeries + "{"):
		return r.export(f, content)
	case bytes.Contains(bytes.ToLower(head), []byte("endpoint")) && aiperfSeparator(head) != 0:
		return r.aiperfCSV(f, content, aiperfSeparator(head))
	default:
		return r.plainText(f, content)
	}
	return nil
}

// eachLine visits a text's lines, and says of each whether a newline ended it.
func eachLine(from io.Reader, visit func(number int, line []byte, whole bool) error) error {
	lines := bufio.NewScanner(from)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	whole := true
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, line, err := bufio.ScanLines(data, atEOF)
		whole = advance == 0 || data[advance-1] == '\n'
		return advance, line, err
	})
	for number := 1; lines.Scan(); number++ {
		if !whole && lines.Err() != nil {
			break // the last piece before a failed read is no line
		}
		if err := visit(number, lines.Bytes(), whole); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errLongLine
	}
	return lines.Err()
}

var errLongLine = fmt.Errorf("it has a line of over %d MiB, which is the limit", maxLine>>20)
