// The globals that code has on a MongoDB server, where values print as in the older `mongo` shell. It gives the function
// that compiles such code.
({ Type, classes, evaluate, globals, hidden, keepMatchesFor, parts }) => {
  const { Binary, Decimal128, Int32, Long } = classes;
  const { MaxKey, MinKey, ObjectId, Timestamp, UUID } = globals;
  const evaluateGlobally = eval;

  hidden(ObjectId.prototype, {
    get str() { return this.hex; },
    valueOf() { return this.hex; },
    toString() { return `ObjectId("${this.hex}")`; },
    toJSON() { return { $oid: this.hex }; },
  });
  hidden(Long.prototype, {
    get floatApprox() { return this.toNumber(); },
    valueOf() { return this.toNumber(); },
    exactValueString() { return String(this.toBigInt()); },
    toString() {
      const digits = this.exactValueString();
      return Math.abs(this.toNumber()) < 2 ** 31 ? `NumberLong(${digits})` : `NumberLong("${digits}")`;
    },
    toJSON() { return { $numberLong: this.exactValueString() }; },
  });
  hidden(Int32.prototype, {
    toNumber() { return this.value; },
    toString() { return `NumberInt(${this.value})`; },
  });
  hidden(Decimal128.prototype, {
    toString() { return `NumberDecimal("${this.text}")`; },
  });
  hidden(Binary.prototype, {
    base64() { return this.buffer.toBase64(); },
    hex() { return this.buffer.toHex(); },
    subtype() { return this.sub_type; },
    toString() { return `BinData(${this.sub_type},"${this.base64()}")`; },
    toJSON() { return { $binary: this.base64(), $type: this.sub_type.toString(16).padStart(2, "0") }; },
  });
  hidden(UUID.prototype, {
    toString() { return `UUID("${this.toHexString()}")`; },
    toJSON: Binary.prototype.toJSON,
  });
  hidden(Timestamp.prototype, {
    getTime() { return this.t; },
    getInc() { return this.i; },
    toString() { return `Timestamp(${this.t}, ${this.i})`; },
    toJSON() { return { $timestamp: { ...this } }; },
  });
  hidden(MinKey.prototype, { toJSON: () => ({ $minKey: 1 }) });
  hidden(MaxKey.prototype, { toJSON: () => ({ $maxKey: 1 }) });
  hidden(RegExp.prototype, {
    [parts]() { return [Type.regex, this.source, this.flags]; },
    toJSON() { return { $regex: this.source, $options: this.flags }; },
  });
  for (const [type, name] of [[Long, "NumberLong"], [Int32, "NumberInt"], [Decimal128, "NumberDecimal"], [Binary, "BinData"]]) {
    Object.defineProperty(type, "name", { value: name });
  }
  globals.BinData.prototype = Binary.prototype;

  // Local time is UTC, as on nearly every server, so that an answer does not depend on the machine.
  const dates = Date.prototype;
  for (const part of ["FullYear", "Month", "Date", "Hours", "Minutes", "Seconds", "Milliseconds"]) {
    hidden(dates, { [`get${part}`]: dates[`getUTC${part}`] });
  }
  const utcWords = (date) => date.toUTCString().replace(",", "").split(" ");
  hidden(dates, {
    getDay: dates.getUTCDay,
    getYear() { return this.getUTCFullYear() - 1900; },
    getTimezoneOffset: () => 0,
    toDateString() {
      const [weekday, day, month, year] = utcWords(this);
      return isNaN(this) ? "Invalid Date" : `${weekday} ${month} ${day} ${year}`;
    },
    toTimeString() { return isNaN(this) ? "Invalid Date" : `${utcWords(this)[4]} GMT+0000 (UTC)`; },
    toString() { return isNaN(this) ? "Invalid Date" : `${this.toDateString()} ${this.toTimeString()}`; },
    toLocaleDateString() { return this.toISOString().replace(/(.*)-(..)-(..)T.*/, "$2/$3/$1"); },
    toLocaleTimeString() { return utcWords(this)[4]; },
  });

  // A value of under 80 characters takes one line.
  const tojson = (value, indent = "", isOneLine = false) => {
    if (typeof value === "string") return JSON.stringify(value);
    if (value instanceof Date) return `ISODate("${value.toISOString().replace(".000Z", "Z")}")`;
    if (value instanceof MinKey || value instanceof MaxKey) return tojson(value.toJSON());
    const isArray = Array.isArray(value);
    if (typeof value !== "object" || value === null || (!isArray && value.toString !== Object.prototype.toString)) {
      return String(value);
    }
    const [open, close] = isArray ? "[]" : "{}";
    const members = (inner, isFlat) =>
      Object.entries(value).map(([name, item]) => (isArray ? "" : `"${name}" : `) + tojson(item, inner, isFlat));
    const line = [open, members("", true).join(", "), close].filter(Boolean).join(" ");
    if (isOneLine || (indent === "" && line.length < 80)) return line;
    return `${open}\n${members(`${indent}\t`, false).map((member) => `${indent}\t${member}`).join(",\n")}\n${indent}${close}`;
  };

  const sum = (items) => (items.length ? items.reduce((total, item) => total + item) : null);
  const avg = (items) => (items.length ? sum(items) / items.length : null);
  Object.assign(Array, {
    sum,
    avg,
    stdDev(items) {
      const mean = avg(items);
      return Math.sqrt(items.reduce((total, item) => total + (item - mean) ** 2, 0) / items.length);
    },
    contains: (items, sought) => items.some((item) => item == sought),
    unique: (items) => items.filter((item, index) => items.findIndex((other) => other == item) === index),
  });
  Object.assign(globalThis, globals, {
    tojson,
    tojsononeline: (value) => tojson(value, "", true),
    print() {},
    printjson() {},
    hex_md5: (text) => evaluate("$hexHash", String(text), "md5").toLowerCase(),
    bsonWoCompare: (left, right) => evaluate("$cmp", left, right),
    isString: (value) => typeof value === "string",
    isNumber: (value) => typeof value === "number",
    isObject: (value) => typeof value === "object",
  });
  globalThis.NumberDecimal = function NumberDecimal(value = 0) {
    return evaluate("$toDecimal", typeof value === "number" ? classes.Double(value) : value);
  };
  NumberDecimal.prototype = Decimal128.prototype;

  const compiled = (source) => {
    try {
      return evaluateGlobally(source);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
    }
  };
  const isScript = (code) => {
    try {
      // It stops before its first statement, but only after the whole has been parsed.
      evaluateGlobally(`(function () { eval(${JSON.stringify(`throw 0;${code}`)}) })`)();
    } catch (thrown) {
      return thrown === 0;
    }
  };

  // Code is a function, or an expression, or statements. Those give what they return, or else the value of the last.
  return (code) => {
    keepMatchesFor(code);
    const whole = code.replace(/[\s;]+$/, "");
    const start = code.replace(/^(?:\s+|\/\/.*|\/\*[^]*?\*\/)*/, "");
    if (start === "") throw new SyntaxError("the code is empty");
    if (/^function\b/.test(start)) return evaluateGlobally(`(${whole}\n)`);
    return (
      compiled(`(function () { return (${whole}\n) })`) ??
      evaluateGlobally(isScript(code) ? `(function () { return eval(${JSON.stringify(code)}) })` : `(function () { ${code}\n})`)
    );
  };
};
