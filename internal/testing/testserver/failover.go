//go:build unix

package testserver

// SendNewTo sends new connections to another server and leaves the open ones, as
// a DNS name that moves in a failover does.
func (p *Proxy) SendNewTo(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}
