/** The page's queries, which run on the device's own file. */

import { and, count, desc, eq, getTableColumns, sql } from "drizzle-orm";
import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import { drizzle } from "drizzle-orm/sqlite-proxy";
import { fromDrizzle } from "livelite/drizzle";

const issues = sqliteTable("issues", {
  id: integer().primaryKey(),
  title: text().notNull(),
  author: text().notNull(),
  isPrivate: integer("is_private", { mode: "boolean" }).notNull(),
  isClosed: integer("is_closed", { mode: "boolean" }).notNull(),
  opened: integer({ mode: "timestamp" }).notNull(),
});

const comments = sqliteTable("comments", {
  id: text().primaryKey(),
  issue: integer().notNull(),
  author: text().notNull(),
  body: text().notNull(),
  written: integer().notNull(),
});

/** A full-text index of the device's own, which follows the synced rows. */
export const SEARCH_INDEX = `
  CREATE VIRTUAL TABLE IF NOT EXISTS search USING fts5(title);
  INSERT INTO search (rowid, title) SELECT id, title FROM issues WHERE NOT EXISTS (SELECT 1 FROM search);
  CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON issues BEGIN INSERT INTO search (rowid, title) VALUES (new.id, new.title); END;
  CREATE TRIGGER IF NOT EXISTS renamed AFTER UPDATE OF title ON issues BEGIN UPDATE search SET title = new.title WHERE rowid = old.id; END;
  CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON issues BEGIN DELETE FROM search WHERE rowid = old.id; END`;

const db = drizzle(() => Promise.reject(new Error("these queries are run by livelite")));

export function listOfIssues(search: string, status: string, limit: number) {
  const words = search.match(/[\p{L}\p{M}\p{N}]+/gu)?.map((word) => `"${word}"*`);
  const filter = and(
    words && sql`${issues.id} IN (SELECT rowid FROM search(${words.join(" ")}))`,
    status === "all" ? undefined : eq(issues.isClosed, status === "closed"),
  );
  const all = db.select({ ...getTableColumns(issues), comments: count(comments.id) }).from(issues);
  const counted = all.leftJoin(comments, eq(comments.issue, issues.id)).where(filter).groupBy(issues.id);
  return fromDrizzle(counted.orderBy(desc(issues.opened), desc(issues.id)).limit(limit));
}

export const oneIssue = (id: number) => fromDrizzle(db.select().from(issues).where(eq(issues.id, id)));
export const commentsOn = (id: number) =>
  fromDrizzle(db.select().from(comments).where(eq(comments.issue, id)).orderBy(comments.written));
