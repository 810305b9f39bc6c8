package filestore

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"

	"github.com/holdfast-lock/holdfast/internal/queue"
)

// A state file is a header and two slots of equal size. An edit writes the body
// to the spare slot and then rewrites the header, which is too small to be
// written in part. So a kill leaves the old state or the new one, and an edit
// that fits its slot needs no new disk space.
//
// A body is three lines: the name, the queue, and the waiters' pipes.
const (
	magic       = "holdfast"
	fileFormat  = 1
	headerSize  = 128
	minFileSize = 4096
	minSlotSize = (minFileSize - headerSize) / 2
)

// A header is stored little-endian after the magic and padded with zeros. Its
// last four bytes are the CRC-32 of the rest.
type header struct {
	Format   uint32
	Written  stamp
	SlotSize int64
	Offset   int64 // of the body
	Length   int64 // of the body; 0 until the first edit
	Checksum uint32
	// Durable says that the body has a run-once record and was on the disk
	// before this header, so that a power cut cannot have damaged it.
	Durable bool
}

// checksum is the IEEE CRC-32, whose tables are the quickest to set up.
func checksum(data []byte) uint32 { return crc32.ChecksumIEEE(data) }

func (h header) encode() []byte {
	data := make([]byte, headerSize)
	copy(data, magic)
	if _, err := binary.Encode(data[len(magic):headerSize-4], binary.LittleEndian, h); err != nil {
		panic(err) // it has a fixed size, which fits
	}
	binary.LittleEndian.PutUint32(data[headerSize-4:], checksum(data[:headerSize-4]))
	return data
}

func decodeHeader(data []byte) (h header, err error) {
	if len(data) < headerSize {
		return h, errors.New("it is cut short")
	}
	if !bytes.HasPrefix(data, []byte(magic)) {
		return h, errors.New("it does not start as a state file does")
	}
	if binary.LittleEndian.Uint32(data[headerSize-4:]) != checksum(data[:headerSize-4]) {
		return h, errors.New("its header fails its checksum")
	}
	if _, err := binary.Decode(data[len(magic):], binary.LittleEndian, &h); err != nil {
		return h, err
	}
	if h.Format > fileFormat {
		return h, fmt.Errorf("format %d: %w", h.Format, queue.ErrNewerFormat)
	}
	if h.Format != fileFormat || h.SlotSize < minSlotSize || h.Length < 0 || h.Length > h.SlotSize ||
		(h.Offset != headerSize && h.Offset != headerSize+h.SlotSize) {
		return h, errors.New("its header is impossible")
	}
	return h, nil
}

// blankFile returns the content of a file that has had no edit.
func blankFile(written stamp) []byte {
	data := make([]byte, minFileSize)
	copy(data, blankHeader(written).encode())
	return data
}

func blankHeader(written stamp) header {
	return header{Format: fileFormat, Written: written, SlotSize: minSlotSize, Offset: headerSize}
}

func (st *state) encodeBody() []byte {
	pipes, err := json.Marshal(st.pipes)
	if err != nil {
		panic(err) // it is a map of strings
	}
	return fmt.Appendf(nil, "%s\n%s\n%s\n", st.name, st.queue.Encode(), pipes)
}

func (st *state) decodeBody(body []byte) (err error) {
	if checksum(body) != st.saved.Checksum {
		return errors.New("its content fails its checksum")
	}
	if len(body) == 0 {
		return nil
	}
	lines := bytes.SplitN(body, []byte("\n"), 4)
	if len(lines) < 4 {
		return errors.New("its content lacks a line")
	}
	st.name = string(lines[0])
	if st.queue, err = queue.Decode(lines[1]); err != nil {
		return err
	}
	var pipes map[string]string
	err = json.Unmarshal(lines[2], &pipes)
	maps.Copy(st.pipes, pipes)
	return err
}
