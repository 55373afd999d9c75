package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/countersign-mcp/countersign/internal/money"
	"github.com/countersign-mcp/countersign/ledger"
)

func creditsCommand() *cobra.Command {
	show := withLedger(&cobra.Command{Use: "show ORG", Short: "Print the balance", Args: requireArgCount(1, 1)}, anyLedger,
		func(_ context.Context, a admin, args []string) error {
			if err := a.checkOrg(args[0]); err != nil {
				return err
			}
			balance, err := a.ledger.GetCredits(args[0])
			if err == nil {
				_, err = fmt.Fprintln(a.out, balance)
			}
			return err
		})
	return group("credits", "Manage an organisation's prepaid credits",
		creditsChangeCommand("add", "Raise the balance, and print it", 1, requireValidConfig),
		creditsChangeCommand("deduct", "Lower the balance, never below zero, and print it", -1, anyLedger), show)
}

func creditsChangeCommand(name, short string, sign int64, need prerequisite) *cobra.Command {
	cmd := &cobra.Command{Use: name + " ORG AMOUNT", Short: short, Args: requireArgCount(2, 2)}
	notPositive := errors.New("the amount must be above zero; use `credits add` to raise a balance, and `credits deduct` to lower it")
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		// A negative number reads as a short flag.
		if _, flag, short := strings.Cut(err.Error(), " in -"); short && strings.IndexAny(flag, "0123456789") == 0 {
			return notPositive
		}
		return cmd.Parent().FlagErrorFunc()(cmd, err)
	})
	return withLedger(cmd, need, withCheckpoint(func(_ context.Context, a admin, args []string) error {
		if err := a.checkOrg(args[0]); err != nil {
			return err
		}
		amount, err := money.Parse(args[1])
		if err != nil {
			return fmt.Errorf("the amount %q: %w", args[1], err)
		}
		if amount.Sign() <= 0 {
			return notPositive
		}
		balance, err := a.ledger.AddCredits(a.actor, args[0], amount.Mul(money.FromInt(sign)))
		if short, ok := errors.AsType[*ledger.InsufficientCredits](err); ok {
			return fmt.Errorf("%s has only %s credits; nothing was deducted", args[0], short.Balance)
		}
		if err == nil {
			_, err = fmt.Fprintln(a.out, balance)
		}
		return err
	}))
}
