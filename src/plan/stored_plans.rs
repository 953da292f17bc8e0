//! The plans of some queries are stored in `tests/plans`, so that a change to the planner shows as a diff.
//! `LIVELITE_BLESS=1` stores them anew.

use super::build::Planning;
use super::compiled::Plan;
use super::obstacles::statements;
use super::parts::Effect;
use super::template::{Template, TemplateKey};
use crate::sqlite::{Catalog, Session};

const SCHEMA: &str = "
    CREATE TABLE teams (id INTEGER PRIMARY KEY, parent INTEGER, name TEXT NOT NULL);
    CREATE TABLE tasks (id INTEGER PRIMARY KEY, team INTEGER NOT NULL, due INTEGER NOT NULL, hours REAL);
    CREATE INDEX teams_by_parent ON teams (parent);
    CREATE INDEX tasks_by_team ON tasks (team, due);";

pub(super) fn compare_with_stored(name: &str, plans: &str) {
    let path = format!("{}/tests/plans/{name}.sql", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("LIVELITE_BLESS").is_some() {
        std::fs::write(&path, plans).unwrap();
    }
    assert_eq!(std::fs::read_to_string(&path).unwrap().replace('\r', ""), plans, "{path}");
}

/// Its ways in, its statements, and then the same for each child, further indented.
fn describe(plan: &Plan, indent: &str) -> String {
    let mut lines = vec![format!("-- {}", plan.reason)];
    for read in &plan.routing.reads {
        let effect = match &read.effect {
            Effect::Anchor(anchor) if anchor.detour.is_some() => "is an anchor with a detour",
            Effect::Anchor(_) => "is an anchor",
            Effect::Reach(..) => "is linked",
            Effect::Delegated => "is left to the slices",
            Effect::Rerun => "reruns it",
        };
        let test = read.route.as_ref().map_or(String::new(), |route| format!(", under {:?}", route.test));
        lines.push(format!("-- {} {effect}{test}", read.table.name));
    }
    lines
        .extend(plan.routing.kept_effects.iter().map(|(kept, effect)| format!("-- kept {kept}: {effect:?}")));
    lines.extend(statements(&plan.method, &plan.routing).map(|sql| format!("{sql};")));
    let own = lines.into_iter().map(|line| format!("{indent}{line}\n"));
    let children = plan.children().chain(&plan.delegate);
    own.chain(children.map(|child| describe(&child.plan, &format!("{indent}    ")))).collect()
}

fn check(operator: &str, queries: &[&str]) {
    let session = Session::in_memory(SCHEMA);
    let catalog = Catalog::load(&session).unwrap();
    let plan = |sql: &&str| {
        let (template, _) = Template::of(TemplateKey::of((*sql).into()), &catalog);
        let plan = Planning::new(&session, &catalog, false, &[]).plan(&template).unwrap();
        format!("-- {sql}\n{}\n", describe(&plan, ""))
    };
    compare_with_stored(&format!("operator-{operator}"), &queries.iter().map(plan).collect::<String>());
}

#[test]
fn rows() {
    check(
        "rows",
        &[
            "SELECT due, name FROM tasks JOIN teams t ON t.id = team WHERE name = ?",
            "SELECT name, due FROM teams t LEFT JOIN tasks ON team = t.id ORDER BY name",
            "SELECT id FROM tasks WHERE hours > (SELECT avg(hours) FROM tasks)",
            "SELECT name, (SELECT count(*) FROM tasks WHERE team < t.id) FROM teams t",
            "SELECT name, hours FROM tasks JOIN teams t ON team = t.id AND due = (SELECT max(due) FROM tasks WHERE team = t.id)",
        ],
    );
}

#[test]
fn order() {
    check(
        "order",
        &[
            "SELECT id FROM tasks WHERE due > unixepoch() ORDER BY due LIMIT 5",
            "SELECT name FROM (SELECT team FROM tasks WHERE hours > ? ORDER BY due LIMIT 5) JOIN teams ON id = team",
            "SELECT id, sum(hours) OVER (ORDER BY due) FROM tasks WHERE team = ?",
        ],
    );
}

#[test]
fn groups() {
    check(
        "groups",
        &[
            "SELECT team, count(*), max(due) FROM tasks GROUP BY team HAVING sum(hours) > 9",
            "SELECT team FROM tasks EXCEPT SELECT parent FROM teams",
        ],
    );
}

#[test]
fn recursion() {
    let below = "WITH RECURSIVE below(id) AS (SELECT ? UNION SELECT t.id FROM teams t JOIN below ON parent = below.id)";
    check("recursion", &[&format!("{below} SELECT due FROM tasks WHERE team IN below")]);
}

#[test]
fn rerun() {
    check(
        "rerun",
        &["SELECT random() FROM tasks WHERE team = ?", "SELECT id, ntile(4) OVER (ORDER BY due) FROM tasks"],
    );
}
