//go:build unix

// Manual writes the command's man pages and shell completions below a directory.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/holdfast-lock/holdfast/internal/app/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual DIRECTORY")
	}
	man, completions := filepath.Join(os.Args[1], "man"), filepath.Join(os.Args[1], "completions")
	root := cli.Root()
	root.DisableAutoGenTag = true
	for _, command := range append([]*cobra.Command{root}, root.Commands()...) {
		// Pages are made from Markdown, which would reflow a table unless it is set as code.
		command.Long = strings.ReplaceAll(strings.ReplaceAll(command.Long, ":\n  ", ":\n\n  "), "\n  ", "\n    ")
	}
	if err := errors.Join(
		os.MkdirAll(man, 0o755),
		os.MkdirAll(completions, 0o755),
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "Holdfast"}, man),
		root.GenBashCompletionFileV2(filepath.Join(completions, "holdfast.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "_holdfast")),
		root.GenFishCompletionFile(filepath.Join(completions, "holdfast.fish"), true),
	); err != nil {
		log.Fatal(err)
	}
}
