//go:build unix

package testserver

// A Store is a kind of server that locks can be kept in.
type Store struct {
	Name              string
	ExclusiveOnly     bool
	AfterFirstRelease bool
	// Start returns a URL that lacks only its last word. Each word of lower-case
	// letters and digits gives a set of names of its own.
	Start func(Owner) string
}

// Stores has each kind in its smallest set-up.
var Stores = []Store{
	{Name: "redis", Start: func(o Owner) string { return StartRedis(o).URL() + "?prefix=" }},
	{Name: "sentinel", Start: func(o Owner) string { return StartRedisSentinel(o).URL() + "&prefix=" }},
	{Name: "cluster", Start: func(o Owner) string { return StartRedisCluster(o, 0).URL() + "?prefix=" }},
	{Name: "quorum", ExclusiveOnly: true, Start: func(o Owner) string {
		return "redis+quorum://" + redisAddrs([]*Redis{StartRedis(o), StartRedis(o), StartRedis(o)}) + "?prefix="
	}},
	{Name: "mysql", Start: func(o Owner) string { return StartMySQL(o).URL() + "?table=" }},
	{Name: "postgres", Start: func(o Owner) string { return StartPostgres(o).URL() + "?table=" }},
	{Name: "zookeeper", Start: func(o Owner) string { return StartZooKeeper(o, 1).URL() }},
	{Name: "etcd", Start: func(o Owner) string { return StartEtcd(o, 1).URL() + "?prefix=" }},
	{Name: "kubernetes", AfterFirstRelease: true, Start: func(o Owner) string { return StartKubernetes(o).URL() + "&prefix=" }},
	{Name: "mongodb", AfterFirstRelease: true, Start: func(o Owner) string { return StartMongo(o, 1).URL() + "?collection=" }},
	{Name: "dynamodb", AfterFirstRelease: true, Start: func(o Owner) string { return StartMoto(o).DynamoURL("locks") + "&prefix=" }},
	{Name: "s3", AfterFirstRelease: true, Start: func(o Owner) string { return StartMoto(o).S3URL("") + "&prefix=" }},
}
