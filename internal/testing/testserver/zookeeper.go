//go:build unix

package testserver

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	zooKeeperJar = "/usr/share/java/zookeeper.jar" // from Debian's zookeeper package
	// The jar's manifest leaves out a logger, and the parts of Netty that TLS needs.
	zooKeeperClassPath = zooKeeperJar + ":/usr/share/java/slf4j-simple.jar:/usr/share/java/netty-codec.jar" +
		":/usr/share/java/netty-resolver.jar:/usr/share/java/netty-transport-native-unix-common.jar"
)

// A ZooKeeper is a standalone server or an ensemble. It keeps its data across
// restarts, with the default durability.
type ZooKeeper struct {
	Members []*ZooKeeperMember
	owner   Owner
}

// A ZooKeeperMember is one server. It is ready only as part of a quorum, so after
// killing a majority, Launch them all before any AwaitReady.
type ZooKeeperMember struct {
	*Process
	Addr string
}

// StartZooKeeper starts servers and waits until all of them serve. The settings
// are extra lines for each one's zoo.cfg, such as "forceSync=no".
func StartZooKeeper(o Owner, members int, settings ...string) *ZooKeeper {
	o.Helper()
	java := Program(o, "java")
	if _, err := os.Stat(zooKeeperJar); err != nil {
		o.Fatalf("ZooKeeper is not installed; scripts/test installs what the tests need: %v", err)
	}
	shared := []string{
		"tickTime=200", "initLimit=150", "syncLimit=20", "maxSessionTimeout=60000", "maxClientCnxns=0",
		"clientPortAddress=127.0.0.1", "admin.enableServer=false", "4lw.commands.whitelist=srvr,mntr",
	}
	for id := 1; members > 1 && id <= members; id++ {
		shared = append(shared, fmt.Sprintf("server.%d=%s:%d", id, Addr(Port(o)), Port(o)))
	}

	z := &ZooKeeper{owner: o}
	for id := 1; id <= members; id++ {
		dir, port := Dir(o), Port(o)
		config := slices.Concat(shared, []string{"dataDir=" + dir, "clientPort=" + strconv.Itoa(port)}, settings)
		for name, text := range map[string]string{"myid": strconv.Itoa(id), "zoo.cfg": strings.Join(config, "\n")} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text+"\n"), 0o600); err != nil {
				o.Fatalf("%v", err)
			}
		}
		m := &ZooKeeperMember{Addr: Addr(port)}
		m.Process = Launch(o, Command{Path: java, Ready: m.serving, Args: []string{
			"-Xms32m", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
			"-Dzookeeper.jmx.log4j.disable=true", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
			"-cp", zooKeeperClassPath,
			"org.apache.zookeeper.server.quorum.QuorumPeerMain", filepath.Join(dir, "zoo.cfg"),
		}})
		z.Members = append(z.Members, m)
	}
	for _, m := range z.Members {
		m.AwaitReady()
	}
	return z
}

// Addrs returns the members' client addresses.
func (z *ZooKeeper) Addrs() []string {
	addrs := make([]string, len(z.Members))
	for i, m := range z.Members {
		addrs[i] = m.Addr
	}
	return addrs
}

// URL returns a store URL with all the members and the root /holdfast.
func (z *ZooKeeper) URL() string { return "zk://" + strings.Join(z.Addrs(), ",") + "/holdfast" }

// Leader waits until a member leads, or stands alone, and returns it.
func (z *ZooKeeper) Leader() (leader *ZooKeeperMember) {
	z.owner.Helper()
	Await(z.owner, "a ZooKeeper leader", func() error {
		for _, leader = range z.Members {
			if mode := leader.Mode(); mode == "leader" || mode == "standalone" {
				return nil
			}
		}
		return errors.New("no member leads")
	})
	return leader
}

// Mode returns "leader", "follower", "standalone" or "read-only", or "" if the
// member does not serve.
func (m *ZooKeeperMember) Mode() string {
	conn, err := net.DialTimeout("tcp", m.Addr, time.Second)
	if err != nil {
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
	fmt.Fprint(conn, "srvr")
	reply, _ := io.ReadAll(conn) // a reply that is cut short has no mode
	_, mode, _ := strings.Cut(string(reply), "Mode: ")
	mode, _, _ = strings.Cut(mode, "\n")
	return mode
}

func (m *ZooKeeperMember) serving() error {
	if mode := m.Mode(); mode == "" || mode == "read-only" {
		return errors.New("the member is in no quorum")
	}
	return nil
}
