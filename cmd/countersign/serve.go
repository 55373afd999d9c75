package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/countersign-mcp/countersign/console"
	"github.com/countersign-mcp/countersign/proxy"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "serve", Short: "Serve /mcp, the pages, /healthz and /readyz; SIGHUP reloads the files", Args: requireArgCount(0, 0)}
	configPath := configFlag(cmd)
	levelName := cmd.Flags().String("log-level", "info", "debug, info, warn or error")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		level, err := zapcore.ParseLevel(*levelName)
		if err != nil {
			return errors.New("--log-level must be debug, info, warn or error")
		}
		defer runtime.KeepAlive(allocateBallast())
		go maintainMemoryLimit(cmd.Context())
		runtime.MemProfileRate = 0 // nothing reads that profile
		return serve(cmd.Context(), *configPath, newLogger(cmd.ErrOrStderr(), level))
	}
	return cmd
}

func serve(ctx context.Context, configPath string, log *zap.Logger) error {
	ctx, stop := untilInterrupted(ctx)
	defer stop()
	// Caught from the start, since by default it ends the process.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	server, err := proxy.Open(ctx, configPath, log)
	if err != nil {
		return err
	}
	listener, err := server.Listen()
	if err != nil {
		return server.AbortStart(err)
	}
	go func() {
		for {
			select {
			case <-hangups:
				server.Reload()
			case <-ctx.Done():
				return
			}
		}
	}()
	return server.Serve(ctx, listener, console.New(server, log))
}

func newLogger(out io.Writer, level zapcore.Level) *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.TimeKey, format.EncodeTime, format.EncodeDuration = "time", zapcore.RFC3339NanoTimeEncoder, zapcore.StringDurationEncoder
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(format), zapcore.Lock(zapcore.AddSync(out)), level))
}

// allocateBallast makes the collector run less often on a small heap, without multiplying a large one as GOGC would.
// Its pages are never touched. An operator who tunes the collector gets none.
func allocateBallast() *strings.Builder {
	if isCollectorTuned() {
		return nil
	}
	capacity := &strings.Builder{}
	capacity.Grow(24 << 20) // unlike make, it clears nothing
	return capacity
}
