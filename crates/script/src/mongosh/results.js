// What `session.rs` calls: to make a result of the last value, and to complete a word at the prompt.
(shell) => {
  const { Cursor, host, inspect, isDocument, own } = shell;
  const evaluateGlobally = eval;

  // The values of a result leave JavaScript this many at a time.
  const STEP = 1024;
  // The prompt shows this many items of an array.
  const MOST_ITEMS = 100;
  // Fields are completed from this many documents.
  const SAMPLE = 200;

  // Promises that have failed, and that nothing has asked about, with their errors.
  const rejections = new Map();
  // The cursor that `it` goes on with.
  let paged;

  const emit = (values) => {
    let step = [];
    for (const value of values) {
      if (step.push(value) < STEP) continue;
      host.emit(step);
      step = [];
    }
    host.emit(step);
  };

  const plain = (value) => {
    if (value instanceof Cursor && value[own].explain) return value[own].explain();
    return value instanceof shell.Collection || value instanceof shell.Database ? String(value) : value;
  };

  const firstName = (value) => (isDocument(value) && Object.keys(value)[0]) || "";
  const isStage = (value) => firstName(value).startsWith("$");
  const isPipeline = (value) => Array.isArray(value) && value.length > 0 && value.every(isStage);

  // A value is a pipeline to run, and not a result, if the text is written as one or there is an input for it.
  const commandOf = (value, isBare, isIdle) => {
    const input = host.defaultCollection();
    const on = (command) => ({ ...(typeof input === "string" && { aggregate: input }), ...command });
    if (Array.isArray(value)) {
      const isMeant = isBare ? (input && isIdle) || value.some(isStage) : input && isPipeline(value);
      return isMeant && on({ pipeline: value });
    }
    if (!isBare || !isDocument(value)) return;
    if (firstName(value) === "find") return value;
    return "pipeline" in value ? on(value) : (isStage(value) || (input && isIdle)) && on({ pipeline: [value] });
  };

  const fieldsOf = (collection) => {
    const paths = new Set();
    const visit = (value, prefix) => {
      if (Array.isArray(value)) return value.slice(0, MOST_ITEMS).forEach((item) => visit(item, prefix));
      for (const [name, inner] of isDocument(value) ? Object.entries(value) : []) {
        paths.add(prefix + name);
        visit(inner, `${prefix}${name}.`);
      }
    };
    visit(globalThis.db.getCollection(collection).find().limit(SAMPLE).toArray(), "");
    return [...paths];
  };

  const methodsOf = (...types) => types.flatMap((type) => Object.getOwnPropertyNames(type.prototype));
  const names = {
    database: () => [String(globalThis.db)],
    databases: () => host.databaseNames(),
    collections: () => globalThis.db.getCollectionNames(),
    fields: fieldsOf,
    methods() {
      const types = [Cursor, shell.FindCursor, shell.Collection, shell.Database];
      const globals = Object.getOwnPropertyNames(globalThis).filter((name) => name !== "it").map((name) => globalThis[name]);
      const holders = [...types, ...globals].flatMap((value) => (typeof value === "function" ? [value.prototype, value] : [value]));
      return holders.flatMap((holder) => Object.getOwnPropertyNames(holder ?? {}));
    },
    globals: () => Object.keys(globalThis),
    databaseMethods: () => shell.databaseMethods,
    collectionMethods: () => shell.collectionMethods,
    cursorMethods: () => methodsOf(Cursor, shell.FindCursor).filter((name) => !/^(constructor|toJSON)$/.test(name)),
  };

  Object.defineProperty(globalThis, "it", {
    get: () => paged ?? "no cursor",
    set(value) { Object.defineProperty(globalThis, "it", { value, writable: true }); },
    configurable: true,
  });

  shell.hooks = {
    begin(code) {
      rejections.clear();
      shell.keepMatchesFor(code);
    },
    rejected: (promise, error, isHandled) => void (isHandled ? rejections.delete(promise) : rejections.set(promise, error)),
    end() {
      for (const error of rejections.values()) throw error;
    },

    // Gives "query" if the result is the last query, "values" if it has been emitted, and nothing if there is none.
    // An idle script has run no query and printed nothing, and so may have only defined a pipeline.
    finish(last, isBare, isIdle, declared) {
      let value = plain(last);
      if (value === undefined) {
        if (isIdle) value = declared.map((name) => evaluateGlobally(name)).findLast(isPipeline);
        if (value === undefined) return;
        isBare = true;
      }
      const command = commandOf(value, isBare, isIdle);
      if (command) value = shell.aggregate(globalThis.db[own], command);
      if (value instanceof Cursor && !value[own].isStarted && value[own].mappings.length === 0) {
        host.choose(value[own].database, value[own].command, value[own].stack);
        return "query";
      }
      emit(value instanceof Cursor || Array.isArray(value) ? value : [value]);
      return "values";
    },

    present(last, pageSize, tabulates) {
      const value = plain(last);
      if (value === undefined) return {};
      if (typeof value === "string") return { text: value };
      if (value instanceof Cursor) {
        const page = [];
        while (page.length < pageSize && value.hasNext()) page.push(value.next());
        emit(page);
        paged = value.hasNext() ? value : undefined;
        return { hasMore: paged !== undefined };
      }
      if (!tabulates || !(Array.isArray(value) || isDocument(value))) return { value: inspect(value, { mostItems: MOST_ITEMS }) };
      emit([value].flat());
      return { hasMore: false };
    },

    names: (kind, collection) => names[kind](collection),
  };
};
