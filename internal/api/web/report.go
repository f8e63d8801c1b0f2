package web

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"html"
	"strings"
	"time"

	"github.com/moyai-net/moyai/internal/job/registry"
)

const reportFormat = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="%s; style-src '%s'; script-src '%s'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%s · Moyai</title>
<style>%s</style>
<main></main>
<div id="tip" hidden></div>
<script type="application/json" id="job">%s</script>
<script>%s</script>
</html>
`

// Report returns a page that shows a job, and needs no other file.
func Report(r *registry.Status, tasks Tasks) ([]byte, error) {
	// The encoder escapes "<", so no text can end the element that holds it.
	view, err := encode(viewOf(r, time.Now(), tasks))
	if err != nil {
		return nil, err
	}
	style, script := inline("style.css"), inline("dom.js", "graph.js", "timeline.js", "job.js", "report.js")
	return fmt.Appendf(nil, reportFormat, basePolicy, digest(style), digest(script), html.EscapeString(r.Name), style, view, script), nil
}

// inline drops the carriage returns of a Windows checkout, as a browser does before it checks a digest.
func inline(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		data, _ := files.ReadFile("page/" + name)
		text.Write(data)
	}
	return strings.ReplaceAll(text.String(), "\r", "")
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}
