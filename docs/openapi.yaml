openapi: 3.1.0
info:
  title: livelite
  version: "1"
  description: Live SQLite queries. protocol.md defines the messages and their values.
servers: [{ url: "http://127.0.0.1:7070" }]
security: [{}, { bearer: [] }, { query: [] }]
paths:
  /v1/subscribe:
    get:
      summary: Follow a query as server-sent events
      parameters:
        - { name: sql, in: query, schema: { type: string } }
        - { name: name, in: query, schema: { type: string } }
        - { name: grant, in: query, schema: { type: string } }
        - { name: params, in: query, description: JSON, schema: { type: string } }
        - { name: filter, in: query, schema: { type: string } }
        - { name: key, in: query, description: JSON, schema: { type: string } }
        - { name: selective, in: query, description: JSON, schema: { type: string } }
        - { name: splices, in: query, schema: { type: boolean } }
        - { name: window_ms, in: query, schema: { type: number } }
        - { name: since, in: query, schema: { type: string } }
        - { name: label, in: query, schema: { type: string } }
        - &resume { name: Last-Event-ID, in: header, schema: { type: string } }
      responses: &events
        "200": { description: Events whose data is a message, content: { text/event-stream: {} } }
        "204": { description: Last-Event-ID is that of a final error }
        default: &error { $ref: "#/components/responses/Error" }
    post:
      summary: The same, with the fields as JSON
      requestBody: { required: true, content: { application/json: { schema: { $ref: "#/components/schemas/Subscribe" } } } }
      responses: *events
  /v1/changes:
    get:
      summary: Follow the change feed as server-sent events
      parameters:
        - { name: table, in: query, schema: { type: array, items: { type: string } } }
        - { name: after, in: query, schema: { type: integer } }
        - *resume
      responses: *events
  /v1/ws:
    get:
      summary: Send any request over a WebSocket
      responses: { "101": { description: The socket is open }, default: *error }
  /v1/execute:
    post:
      summary: Run statements as one transaction; the answer is `done`
      parameters:
        - { name: Idempotency-Key, in: header, description: The same as write_id, schema: { type: string, maxLength: 1024 } }
      requestBody: &statement
        { required: true, content: { application/json: { schema: { $ref: "#/components/schemas/Statement" } } } }
      responses: &message
        "200": { description: The answer, content: { application/json: { schema: { $ref: "#/components/schemas/Message" } } } }
        default: *error
  /v1/migrate:
    post:
      summary: Run a script as one transaction, with foreign keys checked only at its end; the answer is `done`
      requestBody: *statement
      responses: *message
  /v1/query:
    post: { summary: Run a query once; the answer is `rows`, requestBody: *statement, responses: *message }
  /v1/explain:
    post: { summary: Plan a query; the answer is `plan`, requestBody: *statement, responses: *message }
  /v1/connections:
    delete:
      summary: Close a user's connections; the answer has their number as `closed`
      parameters: [{ name: sub, in: query, required: true, schema: { type: string } }]
      responses: { "200": { description: They are being closed }, default: *error }
  /v1/tenants:
    get:
      summary: On a server of many files, whose other routes stand under /t/NAME, list the open files
      parameters: [{ name: all, in: query, description: Also list the files that are closed, schema: { type: boolean } }]
      responses: { "200": { description: "`tenants`, each with its `name` and whether it is `open`" }, default: *error }
  /v1/tenants/{name}:
    delete:
      summary: Finish a tenant's writes, send its clients away and close its file
      parameters: [{ name: name, in: path, required: true, schema: { type: string } }]
      responses: { "204": { description: The file is closed }, default: *error }
  /v1/subscriptions:
    get:
      summary: List subscriptions in the order of their ids
      parameters:
        - { name: limit, in: query, schema: { type: integer, minimum: 1, maximum: 10000, default: 100 } }
        - { name: start_after, in: query, schema: { type: string } }
        - { name: status, in: query, schema: &status { enum: [live, paused, lagging, stalled] } }
        - { name: table, in: query, schema: { type: string } }
        - { name: connection, in: query, schema: { type: string } }
        - { name: search, in: query, description: "Words that the label, SQL or parameters must have", schema: { type: string, maxLength: 200 } }
        - { name: parameters, in: query, description: Whether to list each subscription's parameters, schema: { type: boolean } }
        - { name: detail, in: query, schema: { enum: [summary, full] } }
      responses:
        "200":
          description: One page
          content:
            application/json:
              schema:
                type: object
                properties:
                  subscriptions: { type: array, items: &subscription { $ref: "#/components/schemas/Subscription" } }
                  next: { type: [string, "null"] }
        default: *error
  /v1/subscriptions/{id}:
    parameters: [{ name: id, in: path, required: true, schema: { type: string } }]
    get:
      summary: One subscription in full
      responses: { "200": { description: It, content: { application/json: { schema: *subscription } } }, default: *error }
    delete:
      summary: End a subscription
      responses: { "204": { description: It has ended }, default: *error }
  /metrics:
    get: { summary: Prometheus text, responses: { "200": { description: The metrics }, default: *error } }
  /healthz:
    get:
      summary: Health, and a replica's position
      responses: { "200": { description: The database can be read }, "503": { description: "It cannot, the disk takes no writes, a replica is incomplete, or the server is closing" } }
  /:
    get: { summary: The console, responses: { "200": { description: Its page } } }
components:
  securitySchemes:
    bearer: { type: http, scheme: bearer }
    query: { type: apiKey, in: query, name: token, description: Only for GET /v1/subscribe and GET /v1/changes }
  responses:
    Error:
      description: "An `error` message, with 400, 401, 403, 404, 405, 413, 422, 429 or 503"
      content: { application/json: { schema: { $ref: "#/components/schemas/Message" } } }
  schemas:
    Statement:
      type: object
      oneOf: [{ required: [sql] }, { required: [name] }, { required: [grant] }, { required: [writes] }]
      properties:
        sql: { type: string }
        name: { type: string }
        grant: { type: string }
        params: { type: [array, object] }
        writes: { type: array, items: { type: object }, description: "Only for execute: statements that run in order, all or nothing" }
        write_id: { type: string, maxLength: 1024, description: "Only for execute: a repeat gets the first answer" }
        age_ms: { type: integer, minimum: 0, description: How long ago a repeated write was first sent }
    Subscribe:
      allOf: [{ $ref: "#/components/schemas/Statement" }]
      properties:
        filter: { type: string }
        key: { type: array, items: { type: string } }
        selective: { type: [boolean, object] }
        window_ms: { type: number, minimum: 0 }
        splices: { type: boolean }
        since: { type: string }
        label: { type: string }
    Message:
      type: object
      required: [type, id]
      properties:
        type: { enum: [done, rows, plan, error] }
        id: { type: [string, "null"] }
        version: { type: integer }
        changes: { type: integer }
        columns: { type: array, items: { type: string } }
        rows: { type: array, items: { type: array } }
        strategy: &strategy { enum: [rows, window, groups, rerun] }
        reason: { type: string }
        code: { type: string }
        message: { type: string }
    Subscription:
      type: object
      properties:
        id: { type: string }
        label: { type: [string, "null"] }
        connection: { type: string }
        sql: { type: string }
        parameters:
          description: Only where they were asked for. A value is written as in SQL, and cut off after 200 characters
          type: array
          items: { type: object, properties: { name: { type: [string, "null"] }, value: { type: string } } }
        tables: { type: array, items: { type: string } }
        strategy: *strategy
        status: *status
        rows: { type: integer }
        changes_received: { type: integer }
        updates_sent: { type: integer }
        query_errors: { type: integer }
        system_errors: { type: integer }
        average_latency_ms: { type: number }
