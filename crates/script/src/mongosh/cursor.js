// Cursors. One holds a command, and runs it only when a document is asked for. So a script that ends in a cursor leaves
// the command to the engine.
(shell) => {
  const { fail, host, refuse } = shell;

  // What aggrow's own code knows of a cursor.
  const own = Symbol("own");

  const here = () => new Error().stack;
  const given = (options) => Object.fromEntries(Object.entries(options ?? {}).filter(([, value]) => value != null));

  const directions = { asc: 1, ascending: 1, desc: -1, descending: -1 };
  const sortOrder = (order) => {
    if (typeof order === "string") return { [order]: 1 };
    if (order instanceof Map) return order;
    const isPair = Array.isArray(order) && order.length === 2 && [1, -1].includes(directions[order[1]] ?? order[1]);
    const keys = isPair ? [order] : Array.isArray(order) ? order.map((key) => [key, 1].flat()) : Object.entries(order ?? {});
    return new Map(keys.map(([name, way]) => [name, (typeof way === "string" && directions[way.toLowerCase()]) || way]));
  };

  // What `explain` gives has aggrow's own plan, as lines.
  const explained = (database, command, verbosity) => {
    const isRun = Boolean(verbosity) && verbosity !== "queryPlanner";
    const lines = host.explain(database, command, here(), isRun).trimEnd().split("\n");
    return { queryPlanner: { winningPlan: { stage: "AGGROW", lines } }, ok: 1 };
  };

  // How many documents pass the filter, and then the options' skip and limit.
  const count = (database, collection, filter, options) => {
    const { skip, limit, ...rest } = given(options);
    const pipeline = [{ $match: filter ?? {} }];
    if (skip) pipeline.push({ $skip: skip });
    if (limit) pipeline.push({ $limit: limit });
    pipeline.push({ $count: "n" });
    const [result] = host.open(database, { aggregate: collection, pipeline, ...rest }, here(), true)();
    return Number(result?.n ?? 0);
  };

  class Cursor {
    #read;
    #documents = [];
    #taken = 0;
    #isExhausted = false;

    constructor(database, command) {
      const state = { database, command, stack: here(), mappings: [], isStarted: false };
      Object.defineProperty(this, own, { value: state });
    }

    hasNext() {
      if (this.#taken === this.#documents.length && !this.#isExhausted) {
        const state = this[own];
        // After an error, there are no more.
        this.#isExhausted = state.isStarted = true;
        this.#read ??= host.open(state.database, state.command, state.stack);
        this.#documents = this.#read();
        this.#taken = 0;
        this.#isExhausted = false;
        if (this.#documents.length === 0) this.close();
      }
      return !this.#isExhausted;
    }

    next() {
      if (!this.hasNext()) return null;
      let value = this.#documents[this.#taken++];
      for (const mapping of this[own].mappings) value = mapping(value);
      return value;
    }

    tryNext() { return this.next(); }

    *[Symbol.iterator]() {
      while (this.hasNext()) yield this.next();
    }

    forEach(visit) {
      while (this.hasNext()) {
        if (visit(this.next()) === false) this.close();
      }
    }

    toArray() { return [...this]; }

    itcount() {
      let documents = 0;
      for (; this.hasNext(); documents++) this.next();
      return documents;
    }

    map(mapping) {
      this[own].mappings.push(mapping);
      return this;
    }

    close() {
      this.#isExhausted = this[own].isStarted = true;
      this.#read = undefined;
      this.#documents = [];
      this.#taken = 0;
    }

    isClosed() { return this.#isExhausted; }
    isExhausted() { return !this.hasNext(); }
    objsLeftInBatch() { return this.#documents.length - this.#taken; }
    explain(verbosity) { return explained(this[own].database, this[own].command, verbosity); }
    toJSON() { throw new TypeError("a cursor is no value; take its documents with toArray()"); }
    [shell.parts]() { this.toJSON(); }
    [shell.shown]() { return shell.inspect(this.toArray()); }
  }

  // These concern only how a server works.
  for (const name of ["pretty", "batchSize", "maxTimeMS", "comment", "allowDiskUse", "allowPartialResults", "noCursorTimeout", "readConcern", "readPref"]) {
    shell.hidden(Cursor.prototype, { [name]() { return this; } });
  }

  const amend = (cursor, change) => {
    if (cursor[own].isStarted) fail(20, "this cursor has started, and can no longer be changed");
    Object.assign(cursor[own].command, change);
    return cursor;
  };

  class FindCursor extends Cursor {
    sort(order) { return amend(this, { sort: sortOrder(order) }); }
    skip(skip) { return amend(this, { skip }); }
    limit(limit) { return amend(this, { limit: typeof limit === "number" ? Math.abs(limit) : limit }); }
    collation(collation) { return amend(this, { collation }); }
    hint(hint) { return amend(this, { hint }); }
    min(min) { return amend(this, { min }); }
    max(max) { return amend(this, { max }); }
    returnKey(returnKey = true) { return amend(this, { returnKey }); }
    showRecordId(showRecordId = true) { return amend(this, { showRecordId }); }
    tailable() { return amend(this, { tailable: true }); }
    addOption() { refuse("addOption"); }

    projection(fields) {
      return amend(this, { projection: Array.isArray(fields) ? new Map(fields.map((name) => [name, 1])) : (fields ?? {}) });
    }

    count() {
      const { find, filter, skip, limit, collation, hint, let: variables } = this[own].command;
      return count(this[own].database, find, filter, { skip, limit, collation, hint, let: variables });
    }

    size() { return this.count(); }
  }

  const append = (cursor, stage) => amend(cursor, { pipeline: [...cursor[own].command.pipeline, stage] });

  class AggregationCursor extends Cursor {
    sort(order) { return append(this, { $sort: order }); }
    skip(count) { return append(this, { $skip: count }); }
    limit(count) { return append(this, { $limit: count }); }
    projection(fields) { return append(this, { $project: fields }); }
  }

  // As in mongosh, a pipeline that stores runs at once.
  const open = (database, command) => {
    if ("find" in command) return new FindCursor(database, command);
    const cursor = new AggregationCursor(database, command);
    const last = Array.isArray(command.pipeline) ? command.pipeline.at(-1) : undefined;
    if (last?.$out !== undefined || last?.$merge !== undefined) {
      host.store(database, command, cursor[own].stack);
      cursor.close();
    }
    return cursor;
  };

  // The command of `aggregate([stages], options)` or `aggregate(stage, stage)`.
  const aggregateCommand = (aggregate, args) => {
    const [pipeline, options] = Array.isArray(args[0]) ? args : [args];
    return { aggregate, pipeline: [...pipeline], ...given(options) };
  };

  const aggregate = (database, { explain, ...command }) =>
    explain ? explained(database, command, explain !== true && explain) : open(database, command);

  Object.assign(shell, { AggregationCursor, Cursor, FindCursor, aggregate, aggregateCommand, count, explained, given, here, open, own });
};
