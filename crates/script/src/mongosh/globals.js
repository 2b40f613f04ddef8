// The global variables of a script.
(shell) => {
  const { classes, host, inspect, refuse } = shell;
  const { Double, Int32, Long } = classes;

  const deserialize = (value, options) => {
    const isRelaxed = options?.relaxed !== false;
    if (typeof value === "number" && !isRelaxed) {
      if (!Number.isInteger(value) || Object.is(value, -0) || Math.abs(value) >= 2 ** 63) return Double(value);
      return value === (value | 0) ? Int32(value) : Long.fromNumber(value);
    }
    if (Array.isArray(value)) return value.map((item) => deserialize(item, options));
    if (!shell.isDocument(value)) return value;
    const [first] = Object.keys(value);
    const typed = first?.startsWith("$") ? host.fromJson(JSON.stringify(value)) : value;
    if (shell.isDocument(typed)) {
      return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, deserialize(item, options)]));
    }
    if (isRelaxed) return typed instanceof Long ? typed.toNumber() : typed;
    return first === "$numberInt" ? Int32(typed) : first === "$numberDouble" ? Double(typed) : typed;
  };

  // Unlike a query, `EJSON` writes a large whole number as a long.
  const withLongs = (_, value) => {
    const number = Number(value?.$numberDouble);
    return Number.isSafeInteger(number) && number !== (number | 0) ? { $numberLong: String(number) } : value;
  };
  const serialize = (value, options) => JSON.parse(host.toJson(value, options?.relaxed !== false), withLongs);

  const EJSON = {
    serialize,
    deserialize,
    parse: (text, options) => deserialize(JSON.parse(text), options),
    // The options may take the place of the replacer, or of the indentation.
    stringify(value, ...rest) {
      const options = rest.find(shell.isDocument);
      return JSON.stringify(serialize(value, options), ...rest.map((given) => (given === options ? undefined : given)));
    },
  };

  const printer = (options) => (...values) => {
    host.print(values.map((value) => (value === undefined ? "" : inspect(value, options))).join(" "));
  };
  const print = printer();

  const size = (bytes) => {
    const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
    return `${(bytes / 1024 ** power).toFixed(power && 2)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
  };
  const printColumns = (rows) => {
    const width = Math.max(...rows.map(([name]) => name.length));
    for (const [name, note] of rows) print(`${name.padEnd(width)}  ${note}`.trimEnd());
  };

  const table = (rows, chosen) => {
    if (typeof rows !== "object" || rows === null) return print(rows);
    const entries = Object.entries(rows).map(([index, row]) => [index, shell.isDocument(row) ? row : { Values: row }]);
    const names = chosen ?? [...new Set(entries.flatMap(([, row]) => Object.keys(row)))];
    const cell = (row, name) => (name in row ? inspect(row[name]).replace(/\s*\n\s*/g, " ") : "");
    const lines = [["(index)", ...names], ...entries.map(([index, row]) => [index, ...names.map((name) => cell(row, name))])];
    const widths = lines[0].map((_, at) => lines.reduce((width, line) => Math.max(width, line[at].length), 0));
    for (const line of lines) print(line.map((text, at) => text.padEnd(widths[at])).join("  ").trimEnd());
  };

  const timers = new Map();
  const time = (label = "default") => void timers.set(label, Date.now());
  const timeEnd = (label = "default") => print(`${label}: ${Date.now() - timers.get(label)}ms`);

  const assert = (truth, message = "the assertion failed") => {
    if (!truth) throw Object.assign(new Error(message), { name: "AssertionError" });
  };
  const asserting = (holds) => (actual, expected, message) =>
    assert(holds(actual, expected), message ?? `${inspect(actual)} is not ${inspect(expected)}`);
  Object.assign(assert, { ok: assert, equal: asserting((left, right) => left == right), strictEqual: asserting(Object.is) });

  const noConnections = function () { refuse("connections from a script; give the files with --db"); };

  Object.assign(globalThis, shell.globals, classes, {
    db: shell.database(null),
    use(name) {
      const wasCurrent = String(globalThis.db) === name;
      globalThis.db = shell.database(name);
      return `${wasCurrent ? "already on" : "switched to"} db ${name}`;
    },
    show(what) {
      if (what === "dbs" || what === "databases") {
        printColumns(host.databaseNames().map((name) => [name, size(shell.storageSize(name)).padStart(10)]));
      } else if (what === "collections" || what === "tables") {
        printColumns(globalThis.db.getCollectionInfos().map(({ name, type }) => [name, type === "view" ? "[view]" : ""]));
      } else {
        refuse(`show ${what}; there are dbs and collections`);
      }
    },
    EJSON,
    ObjectID: shell.globals.ObjectId,
    print,
    printjson: printer({ isCompact: false }),
    console: { log: print, info: print, warn: print, error: print, debug: print, dir: print, table, time, timeEnd },
    assert,
    bsonsize: (document) => shell.evaluate("$bsonSize", document),
    sleep: (millis) => void host.sleep(millis),
    quit: (status) => host.quit(status),
    exit: (status) => host.quit(status),
    version: () => globalThis.db.version(),
    connect: noConnections,
    Mongo: noConnections,
    // Pipelines are often pasted from Python.
    None: null,
    True: true,
    False: false,
  });
};
