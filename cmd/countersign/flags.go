package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// countedValue counts how often a single-value flag is set. Set itself accepts a repeat, because
// cobra parses the flags twice for shell completion.
type countedValue struct {
	pflag.Value
	setCount int
}

func (v *countedValue) Set(text string) error {
	v.setCount++
	return v.Value.Set(text)
}

// countFlagUses wraps each single-value flag of cmd and its subcommands in a countedValue.
func countFlagUses(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		_, isSlice := flag.Value.(pflag.SliceValue)
		isMap := strings.HasPrefix(flag.Value.Type(), "stringTo")
		if !isSlice && !isMap {
			flag.Value = &countedValue{Value: flag.Value}
		}
	})
	for _, subcommand := range cmd.Commands() {
		countFlagUses(subcommand)
	}
}

// validateFlags rejects a repeated single-value flag, of which pflag would keep only the last value, and an empty
// value, with which a script's unset variable would drop an expiry or widen an erasure.
func validateFlags(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if counted, ok := flag.Value.(*countedValue); ok && counted.setCount > 1 {
			err = fmt.Errorf("--%s is given %d times, and takes one value; give it once", flag.Name, counted.setCount)
		} else if flag.Value.String() == "" {
			err = fmt.Errorf("--%s is empty; give it a value, or leave it out", flag.Name)
		}
	})
	return err
}
