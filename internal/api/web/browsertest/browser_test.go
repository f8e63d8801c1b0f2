// Package browsertest_test uses the page in Chromium, against real nodes. With
// MOYAI_SCREENSHOTS=DIR it saves each view there, in light, in dark and at phone width.
package browsertest_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/moyai-net/moyai/internal/testing/nodetest"
	"github.com/moyai-net/moyai/internal/testing/skip"
)

type browser struct {
	*testing.T
	ctx context.Context

	mu                   sync.Mutex
	complaints, requests []string
}

func openBrowser(t *testing.T) *browser {
	var path string
	for _, name := range []string{"google-chrome", "chromium-browser", "chromium"} {
		if found, err := exec.LookPath(name); err == nil {
			path = found
		}
	}
	if path == "" {
		skip.OutsideCI(t, "chromium is not on the PATH")
	}
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.StartTimeout(nodetest.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	})
	ctx, stop := chromedp.NewExecAllocator(nodetest.Context(t), options...)
	t.Cleanup(stop)
	b := &browser{T: t}
	b.ctx, stop = chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		if sent, ok := event.(*network.EventRequestWillBeSent); ok {
			b.note(&b.requests, sent.Request.URL)
		}
	}))
	var listening sync.WaitGroup
	t.Cleanup(listening.Wait)
	t.Cleanup(stop)
	console := chromedp.Console(b.ctx)
	listening.Go(func() {
		for message, err := range console {
			if err == nil {
				b.note(&b.complaints, message.Text)
			}
		}
	})
	b.look(1280, "light")
	return b
}

func (b *browser) note(list *[]string, text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*list = append(*list, text)
}

// wasQuiet checks that the console is empty, and that all requests began with a prefix.
func (b *browser) wasQuiet(prefix string) {
	b.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.complaints) > 0 {
		b.Errorf("the console says: %q", b.complaints)
	}
	if len(b.requests) == 0 || slices.ContainsFunc(b.requests, func(url string) bool { return !strings.HasPrefix(url, prefix) }) {
		b.Errorf("want requests for %s only, got %q", prefix, b.requests)
	}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	nodetest.Must(b.T, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b *browser, script string) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](script, chromedp.EvalAwaitPromise))
	if err != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.Fatalf("%s: %v\nthe console says: %q", script, err, b.complaints)
	}
	return value
}

func (b *browser) texts(selector string) []string {
	b.Helper()
	return evaluate[[]string](b, fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.textContent)", selector))
}

// sees waits until an element holds a text, and returns all of its text.
func (b *browser) sees(selector, text string) (whole string) {
	b.Helper()
	nodetest.Until(b.T, fmt.Sprintf("%q in %s", text, selector), func() bool {
		return slices.ContainsFunc(b.texts(selector), func(t string) bool {
			whole = t
			return strings.Contains(t, text)
		})
	})
	return whole
}

// clicks uses the mouse on the link or button with a text.
func (b *browser) clicks(text string) {
	b.Helper()
	b.sees("a, button", text)
	b.do(chromedp.Click(chromedp.JSPath(fmt.Sprintf("[...document.querySelectorAll('a, button')].find(e => e.textContent.includes(%q))", text))))
}

func (b *browser) look(width int64, scheme string) {
	b.do(chromedp.EmulateViewport(width, 800))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	nodetest.Must(b.T, err)
	evaluate[bool](b, "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => done(true))))")
}

// inspects checks that the view fits a phone and a desktop, follows the colour scheme, and has made no markup of a name.
func (b *browser) inspects(name string) {
	b.Helper()
	backgrounds := map[string]bool{}
	for _, l := range []struct {
		name, scheme string
		width        int64
	}{{"phone", "light", 375}, {"dark", "dark", 1280}, {"light", "light", 1280}} {
		b.look(l.width, l.scheme)
		if evaluate[bool](b, "document.documentElement.scrollWidth > document.documentElement.clientWidth") {
			b.Errorf("%s, %s: the page scrolls sideways", name, l.name)
		}
		backgrounds[evaluate[string](b, "getComputedStyle(document.body).backgroundColor")] = true
		if dir := os.Getenv("MOYAI_SCREENSHOTS"); dir != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			nodetest.Must(b.T, err)
			nodetest.Write(b.T, filepath.Join(dir, name+"-"+l.name+".png"), string(picture))
		}
	}
	if len(backgrounds) != 2 {
		b.Errorf("%s: want a light and a dark background, got %v", name, backgrounds)
	}
	if marked := b.texts("mark"); len(marked) > 0 {
		b.Errorf("%s: text has become markup: %q", name, marked)
	}
}
