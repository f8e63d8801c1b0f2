package inputs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/moyai-net/moyai/blocks"
)

// stalledAfter is how long a server may send nothing.
const stalledAfter = time.Minute

var errStalled = fmt.Errorf("the server sent nothing for %s", stalledAfter)

func (g Gatherer) download(ctx context.Context, url string) (blocks.Entry, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stalledAfter, func() { cancel(errStalled) })
	defer watchdog.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return blocks.Entry{}, err
	}
	// Compression is off, or a .gz that a server marks as encoded would arrive unpacked.
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return blocks.Entry{}, err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode != http.StatusOK:
		return blocks.Entry{}, fmt.Errorf("the server answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	case response.ContentLength > blocks.MaxFileSize:
		return blocks.Entry{}, fmt.Errorf("it has %d bytes, and a file may have %d", response.ContentLength, int64(blocks.MaxFileSize))
	}
	entry, err := g.Store.Put(ctx, g.Pin, watched{response.Body, watchdog})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return entry, err
}

// watched puts a watchdog off for as long as bytes come.
type watched struct {
	body     io.Reader
	watchdog *time.Timer
}

func (w watched) Read(p []byte) (int, error) {
	w.watchdog.Reset(stalledAfter)
	n, err := w.body.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		// Readers of whole blocks take that error for the end of the file.
		err = errors.New("the download was cut short")
	}
	return n, err
}

func (g Gatherer) checkDigest(entry blocks.Entry, want string) error {
	if entry.Kind != blocks.File {
		return errors.New("it is a folder, which has no sha256")
	}
	content, err := g.Store.Open(entry.CID)
	if err != nil {
		return err
	}
	defer content.Close()
	digest := sha256.New()
	if _, err := io.Copy(digest, content); err != nil {
		return err
	}
	if got := hex.EncodeToString(digest.Sum(nil)); !strings.EqualFold(got, want) {
		return fmt.Errorf("its sha256 is %s, and not %s", got, want)
	}
	return nil
}
