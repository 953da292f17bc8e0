/** The back end signs these queries. The page builds the same ones, for their types and to decode their rows. */

import { and, count, desc, eq, getTableColumns, or } from "drizzle-orm";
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
  written: integer({ mode: "timestamp_ms" }).notNull(),
});

export type Comment = typeof comments.$inferSelect;
export type Issue = typeof issues.$inferSelect & { comments: number };

const db = drizzle(() => Promise.reject(new Error("these queries are run by livelite")));
const visibleTo = (user: string) => or(eq(issues.isPrivate, false), eq(issues.author, user));

export const issuesFor = (user: string, limit: number) =>
  fromDrizzle(
    db
      .select({ ...getTableColumns(issues), comments: count(comments.id) })
      .from(issues)
      .leftJoin(comments, eq(comments.issue, issues.id))
      .where(visibleTo(user))
      .groupBy(issues.id)
      .orderBy(desc(issues.id))
      .limit(limit),
  );

export const commentsFor = (user: string, issue: number) =>
  fromDrizzle(
    db
      .select(getTableColumns(comments))
      .from(comments)
      .innerJoin(issues, eq(issues.id, comments.issue))
      .where(and(eq(comments.issue, issue), visibleTo(user))),
  );
