package e2e

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/countersign-mcp/countersign/internal/testenv"
)

const browserTimeout = 2 * time.Minute

// browser is one person's headless Chromium, with a profile of its own. Selectors are CSS.
type browser struct {
	*testServer
	tab context.Context
}

func (s *testServer) browser() *browser {
	s.t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		testenv.SkipIfUnavailable(s.t, "Chromium is not installed; run apt-get install chromium")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.StartTimeout(browserTimeout), chromedp.WindowSize(1280, 900), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium has no sandbox for root
	)
	process, stop := chromedp.NewExecAllocator(context.Background(), options...)
	s.t.Cleanup(stop)
	tab, closeTab := chromedp.NewContext(process)
	s.t.Cleanup(closeTab)
	testenv.RequireNoError(s.t, chromedp.Do(tab))
	return &browser{s, tab}
}

func inBrowser[T any](b *browser, label string, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, browserTimeout)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatalf("%s: %v", label, err)
	}
	return value
}

// load does what leads to another page, and returns that page's status once it has loaded.
func (b *browser) load(label string, action chromedp.Action[chromedp.Void]) int {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, browserTimeout)
	defer cancel()
	response, err := chromedp.RunResponse(ctx, action)
	if err != nil {
		b.t.Fatalf("%s: %v", label, err)
	}
	return int(response.Status)
}

// visit opens a URL, or a path of the proxy, and returns the status.
func (b *browser) visit(address string) int {
	b.t.Helper()
	if strings.HasPrefix(address, "/") {
		address = b.baseURL() + address
	}
	return b.load("opening "+address, chromedp.Navigate(address))
}

func (b *browser) has(selector string) bool {
	b.t.Helper()
	return inBrowser(b, selector, chromedp.Evaluate[bool](fmt.Sprintf("document.querySelector(%q) !== null", selector)))
}

// find fails at once, where chromedp would wait: no page here changes after it has loaded.
func (b *browser) find(selector string) chromedp.CSS {
	b.t.Helper()
	if !b.has(selector) {
		b.t.Fatalf("%s has no %s:\n%s", b.location(), selector, b.text("html"))
	}
	return chromedp.CSS(selector)
}

// fill types into fields, given as pairs of name and value.
func (b *browser) fill(fields ...string) {
	b.t.Helper()
	for i := 0; i < len(fields); i += 2 {
		field := b.find(fmt.Sprintf(":is(input, textarea)[name=%q]", fields[i]))
		inBrowser(b, "filling "+fields[i], chromedp.Steps(chromedp.Clear(field), chromedp.SendKeys(field, fields[i+1])))
	}
}

// click is for a link or a button that leads to a page. It returns that page's status.
func (b *browser) click(selector string) int {
	b.t.Helper()
	return b.load("clicking "+selector, chromedp.Click(b.find(selector)))
}

// toggle clicks what stays on the page, such as a checkbox.
func (b *browser) toggle(selector string) {
	b.t.Helper()
	inBrowser(b, "clicking "+selector, chromedp.Click(b.find(selector)))
}

// text is what a person can read in an element.
func (b *browser) text(selector string) string {
	b.t.Helper()
	return inBrowser(b, "reading "+selector, chromedp.Evaluate[string](fmt.Sprintf("document.querySelector(%q).innerText", b.find(selector))))
}

func (b *browser) location() *url.URL {
	b.t.Helper()
	address, err := url.Parse(inBrowser(b, "reading the address", chromedp.Location()))
	testenv.RequireNoError(b.t, err)
	return address
}

// signIn answers the sign-in page, and opens it first unless the browser is there.
func (b *browser) signIn(email string) int {
	b.t.Helper()
	if b.location().Path != "/signin" {
		b.visit("/signin")
	}
	b.fill("email", email, "password", password)
	return b.click(`form[action="/signin"] button`)
}

// screenshot checks that the page fits a wide and a narrow screen. If SCREENSHOTS names a folder, it keeps both there.
func (b *browser) screenshot(name string) {
	b.t.Helper()
	for _, width := range []int64{360, 1280} {
		inBrowser(b, "resizing", chromedp.EmulateViewport(width, 800))
		if inBrowser(b, "measuring", chromedp.Evaluate[bool]("document.documentElement.scrollWidth > document.documentElement.clientWidth")) {
			b.t.Errorf("the page %s is wider than a screen of %d pixels", name, width)
		}
		if dir := os.Getenv("SCREENSHOTS"); dir != "" {
			picture := inBrowser(b, "taking a screenshot", chromedp.FullScreenshot(100))
			testenv.WriteFile(b.t, dir, fmt.Sprintf("%s-%d.png", name, width), string(picture))
		}
	}
}
