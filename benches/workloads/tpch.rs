//! The 22 queries of TPC-H at scale 0.01, each alone on a server, while one order arrives and one leaves. The figure is
//! the server's processor time against that of one with no subscription. `tpchgen` has the rows and the queries.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::ChildStdout;

use livelite::rusqlite::{Connection, params_from_iter};
use regex::{Captures, Regex};
use serde_json::{Value, json};
use tpchgen::generators::*;

use crate::fixture::{Fixture, connect};
use crate::processes::{Process, serve};
use crate::report::{at_most, processor_micros};

const SCALE: f64 = 0.01;
const WRITES: usize = 200;
/// The specification's values for validating each query.
const PARAMS: [&str; 22] = [
    "90",
    "15|BRASS|EUROPE",
    "BUILDING|1995-03-15",
    "1993-07-01",
    "ASIA|1994-01-01",
    "1994-01-01|0.06|24",
    "FRANCE|GERMANY",
    "BRAZIL|AMERICA|ECONOMY ANODIZED STEEL",
    "green",
    "1993-10-01",
    "GERMANY|0.01",
    "MAIL|SHIP|1994-01-01",
    "special|requests",
    "1995-09-01",
    "1996-01-01",
    "Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9",
    "Brand#23|MED BOX",
    "300",
    "Brand#12|Brand#23|Brand#34|1|10|20",
    "forest|1994-01-01|CANADA",
    "SAUDI ARABIA",
    "13|31|23|29|30|18|17",
];
const SCHEMA: &str = "
    CREATE TABLE region (r_regionkey INTEGER PRIMARY KEY, r_name TEXT, r_comment TEXT);
    CREATE TABLE nation (n_nationkey INTEGER PRIMARY KEY, n_name TEXT, n_regionkey INTEGER, n_comment TEXT);
    CREATE TABLE part (p_partkey INTEGER PRIMARY KEY, p_name TEXT, p_mfgr TEXT, p_brand TEXT, p_type TEXT, p_size INTEGER,
        p_container TEXT, p_retailprice REAL, p_comment TEXT);
    CREATE TABLE supplier (s_suppkey INTEGER PRIMARY KEY, s_name TEXT, s_address TEXT, s_nationkey INTEGER, s_phone TEXT,
        s_acctbal REAL, s_comment TEXT);
    CREATE TABLE partsupp (ps_partkey INTEGER, ps_suppkey INTEGER, ps_availqty INTEGER, ps_supplycost REAL, ps_comment TEXT,
        PRIMARY KEY (ps_partkey, ps_suppkey));
    CREATE TABLE customer (c_custkey INTEGER PRIMARY KEY, c_name TEXT, c_address TEXT, c_nationkey INTEGER, c_phone TEXT,
        c_acctbal REAL, c_mktsegment TEXT, c_comment TEXT);
    CREATE TABLE orders (o_orderkey INTEGER PRIMARY KEY, o_custkey INTEGER, o_orderstatus TEXT, o_totalprice REAL, o_orderdate TEXT,
        o_orderpriority TEXT, o_clerk TEXT, o_shippriority INTEGER, o_comment TEXT);
    CREATE TABLE lineitem (l_orderkey INTEGER, l_partkey INTEGER, l_suppkey INTEGER, l_linenumber INTEGER, l_quantity REAL,
        l_extendedprice REAL, l_discount REAL, l_tax REAL, l_returnflag TEXT, l_linestatus TEXT, l_shipdate TEXT, l_commitdate TEXT,
        l_receiptdate TEXT, l_shipinstruct TEXT, l_shipmode TEXT, l_comment TEXT, PRIMARY KEY (l_orderkey, l_linenumber));
    CREATE INDEX supplier_by_nation ON supplier (s_nationkey);
    CREATE INDEX partsupp_by_supplier ON partsupp (ps_suppkey);
    CREATE INDEX customer_by_nation ON customer (c_nationkey);
    CREATE INDEX orders_by_customer ON orders (o_custkey);
    CREATE INDEX lineitem_by_part ON lineitem (l_partkey, l_suppkey);
    CREATE INDEX lineitem_by_supplier ON lineitem (l_suppkey, l_shipdate);";
/// The order that arrives is a copy of another.
const WRITE: &str = "
    INSERT INTO orders SELECT o_orderkey + 1000000, o_custkey, o_orderstatus, o_totalprice, o_orderdate, o_orderpriority, o_clerk,
        o_shippriority, o_comment FROM orders WHERE o_orderkey = :arriving;
    INSERT INTO lineitem SELECT l_orderkey + 1000000, l_partkey, l_suppkey, l_linenumber, l_quantity, l_extendedprice, l_discount, l_tax,
        l_returnflag, l_linestatus, l_shipdate, l_commitdate, l_receiptdate, l_shipinstruct, l_shipmode, l_comment
        FROM lineitem WHERE l_orderkey = :arriving;
    DELETE FROM lineitem WHERE l_orderkey = :leaving;
    DELETE FROM orders WHERE o_orderkey = :leaving";

fn fill(db: &Connection, table: &str, rows: impl Iterator<Item = impl ToString>) {
    for row in rows.map(|row| row.to_string()) {
        let values: Vec<&str> = row.trim_end_matches('|').split('|').collect();
        let insert = format!("INSERT INTO {table} VALUES ({})", vec!["?"; values.len()].join(","));
        db.prepare_cached(&insert).unwrap().execute(params_from_iter(values)).unwrap();
    }
}

/// A query in SQLite's spelling.
fn query(number: usize) -> String {
    let params: Vec<&str> = PARAMS[number - 1].split('|').collect();
    let text = tpchgen::q_and_a::queries::query(number as i32).unwrap();
    let filled = Regex::new(r":(\d+)")
        .unwrap()
        .replace_all(text, |found: &Captures| params[found[1].parse::<usize>().unwrap() - 1]);
    let spellings = [
        (r"date ('[\d-]+') ([+-]) interval '(\d+)' (\w+)( \(3\))?", "date($1, '$2$3 $4')"),
        (r"date ('[\d-]+')", "$1"),
        (r"extract\(year from (\w+)\)", "strftime('%Y', $1)"),
        (r"substring\((\w+) from 1 for 2\)", "substr($1, 1, 2)"),
        (r"count\(o_orderkey\)", "$0 AS c_count"),
        (r" \(c_custkey, c_count\)", ""),
        (r"(?s)create view revenue:s (\(.*?\)) as(.*?);(.*?);.*", "WITH revenue $1 AS ($2) $3"),
        ("revenue:s", "revenue"),
    ];
    spellings
        .into_iter()
        .fold(filled.into(), |sql: String, (from, to)| Regex::new(from).unwrap().replace_all(&sql, to).into())
}

struct Side(Process, Lines<BufReader<ChildStdout>>);

impl Side {
    fn start(fixture: &Fixture, name: &str) -> Self {
        std::fs::copy(fixture.path("data.db"), fixture.path(name)).unwrap();
        let mut server = serve(&fixture.path(name)).arg("--stdio").spawn().unwrap();
        let output = BufReader::new(server.stdout.take().unwrap()).lines();
        Self(Process(server), output)
    }

    /// The first message of this type that follows.
    fn ask(&mut self, request: Value, answer: &str) -> Value {
        writeln!(self.0.0.stdin.as_mut().unwrap(), "{request}").unwrap();
        let messages = self.1.by_ref().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        messages
            .inspect(|message| assert_ne!(message["type"], "error", "{message}"))
            .find(|message| message["type"] == answer)
            .unwrap()
    }

    fn write(&mut self, orders: &[i64]) {
        self.ask(json!({ "type": "execute", "id": "w", "sql": WRITE, "params": { "arriving": orders[0], "leaving": orders[1] } }), "done");
        self.ask(json!({ "type": "sync", "id": "s" }), "synced");
    }
}

pub fn run() {
    let fixture = Fixture::new();
    let db = connect(&fixture.path("data.db"));
    db.execute_batch(&format!("BEGIN; {SCHEMA}")).unwrap();
    fill(&db, "region", RegionGenerator::new(SCALE, 1, 1).iter());
    fill(&db, "nation", NationGenerator::new(SCALE, 1, 1).iter());
    fill(&db, "part", PartGenerator::new(SCALE, 1, 1).iter());
    fill(&db, "supplier", SupplierGenerator::new(SCALE, 1, 1).iter());
    fill(&db, "partsupp", PartSuppGenerator::new(SCALE, 1, 1).iter());
    fill(&db, "customer", CustomerGenerator::new(SCALE, 1, 1).iter());
    fill(&db, "orders", OrderGenerator::new(SCALE, 1, 1).iter());
    fill(&db, "lineitem", LineItemGenerator::new(SCALE, 1, 1).iter());
    db.execute_batch("COMMIT; ANALYZE").unwrap();
    drop(db);
    let orders: Vec<i64> =
        OrderGenerator::new(SCALE, 1, 1).iter().map(|order| order.o_orderkey).take(2 * WRITES + 2).collect();

    for number in 1..=22 {
        let mut sides = ["a", "b"].map(|side| Side::start(&fixture, &format!("{number}{side}.db")));
        sides[0].ask(json!({ "type": "subscribe", "id": "q", "sql": query(number) }), "snapshot");
        sides.iter_mut().for_each(|side| side.write(&orders[..2]));
        let before = sides.each_ref().map(|side| processor_micros(side.0.0.id()));
        orders[2..].chunks(2).for_each(|pair| sides.iter_mut().for_each(|side| side.write(pair)));
        let times = [0, 1].map(|at| (processor_micros(sides[at].0.0.id()) - before[at]) / WRITES as f64);
        at_most(&format!("tpch, Q{number}"), times, "unwatched", 4.0);
    }
}
