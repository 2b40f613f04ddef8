// Values as mongosh prints them.
(shell) => {
  const { Binary, BSONRegExp, BSONSymbol, Decimal128, Double, Int32, Long } = shell.classes;
  const { Code, DBPointer, MaxKey, MinKey, ObjectId, Timestamp, UUID } = shell.globals;

  const LINE_WIDTH = 72;
  // Only the innermost levels of a value share a line.
  const LEVELS_ON_A_LINE = 3;
  // A longer array of short items fills its lines.
  const MOST_UNFILLED = 6;

  // The method by which a database, a collection or a cursor gives its own text.
  const shown = Symbol("shown");

  const quoted = (text) => {
    const escaped = JSON.stringify(text).slice(1, -1).replaceAll('\\"', '"');
    const quote = [..."'\"`"].find((mark) => !text.includes(mark));
    return quote ? quote + escaped + quote : `'${escaped.replaceAll("'", "\\'")}'`;
  };
  const key = (name) => (/^[A-Za-z_][A-Za-z_0-9]*$/.test(name) ? name : quoted(name));

  const forms = [
    [Date, (date) => (isNaN(date) ? "Invalid Date" : `ISODate('${date.toISOString()}')`)],
    [ObjectId, (id) => `ObjectId('${id}')`],
    [Long, (number) => `Long('${number}')`],
    [Decimal128, (number) => `Decimal128('${number}')`],
    [Int32, (number) => `Int32(${number})`],
    [Double, (number) => `Double(${number})`],
    [UUID, (id) => `UUID('${id}')`],
    [Binary, (bytes) => `Binary.createFromBase64('${bytes.toString("base64")}', ${bytes.sub_type})`],
    [Timestamp, ({ t, i }) => `Timestamp({ t: ${t}, i: ${i} })`],
    [RegExp, String],
    [BSONRegExp, ({ pattern, options }) => `BSONRegExp(${quoted(pattern)}, ${quoted(options)})`],
    [BSONSymbol, ({ value }) => `BSONSymbol(${quoted(value)})`],
    [Code, ({ code }) => `Code(${quoted(code)})`],
    [DBPointer, ({ ns, id }) => `DBPointer(${quoted(ns)}, ObjectId('${id}'))`],
    [MinKey, () => "MinKey()"],
    [MaxKey, () => "MaxKey()"],
    [Error, String],
  ];

  const scalar = (value) => {
    if (typeof value === "string") return quoted(value);
    if (typeof value === "bigint") return `${value}n`;
    if (typeof value === "function") return `[Function${value.name ? `: ${value.name}` : " (anonymous)"}]`;
    if (typeof value !== "object" || value === null) return Object.is(value, -0) ? "-0" : String(value);
    if (value[shown]) return value[shown]();
    const isPlain = Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype;
    return isPlain ? undefined : forms.find(([type]) => value instanceof type)?.[1](value);
  };

  const filled = (items, indent) => {
    const lines = [];
    for (const item of items) {
      const fits = lines.length > 0 && indent.length + lines.at(-1).length + item.length < LINE_WIDTH;
      lines.push(fits ? `${lines.pop()}, ${item}` : item);
    }
    return lines;
  };

  // Gives the text, and how many levels it has.
  const write = (value, indent, options, ancestors) => {
    const text = scalar(value);
    if (text !== undefined) return { text, levels: 0 };
    if (ancestors.includes(value)) return { text: "[Circular]", levels: 0 };
    let levels = 0;
    const inner = (item) => {
      const written = write(item, `${indent}  `, options, [...ancestors, value]);
      levels = Math.max(levels, written.levels);
      return written.text;
    };
    let [open, close] = "{}";
    let members;
    if (Array.isArray(value)) {
      [open, close] = "[]";
      members = Array.from(value.slice(0, options.mostItems), inner);
      if (value.length > members.length) members.push(`... ${value.length - members.length} more items`);
    } else if (value instanceof Set) {
      open = `Set(${value.size}) {`;
      members = Array.from(value, inner);
    } else if (value instanceof Map) {
      open = `Map(${value.size}) {`;
      members = Array.from(value, ([name, item]) => `${inner(name)} => ${inner(item)}`);
    } else {
      members = Object.entries(value).map(([name, item]) => `${key(name)}: ${inner(item)}`);
    }
    if (members.length === 0) return { text: open + close, levels: 0 };
    const line = members.join(", ");
    const mayShareLines = options.isCompact && levels < LEVELS_ON_A_LINE && !line.includes("\n");
    if (mayShareLines && indent.length + open.length + line.length <= LINE_WIDTH) {
      return { text: `${open} ${line} ${close}`, levels: levels + 1 };
    }
    const fills = mayShareLines && open === "[" && levels === 0 && members.length > MOST_UNFILLED;
    const lines = fills ? filled(members, indent) : members;
    return { text: `${open}\n${indent}  ${lines.join(`,\n${indent}  `)}\n${indent}${close}`, levels: levels + 1 };
  };

  shell.shown = shown;
  shell.inspect = (value, { isCompact = true, mostItems = Infinity } = {}) =>
    typeof value === "string" ? value : write(value, "", { isCompact, mostItems }, []).text;
};
