// A class for each BSON type that JavaScript lacks, with the names and methods that mongosh gives it. `server.js` changes
// those that a server has otherwise. `evaluate` runs one of MongoDB's expression operators.
(evaluate) => {
  const Type = {
    double: 1, object: 3, binary: 5, objectId: 7, date: 9, regex: 11, dbPointer: 12, code: 13, symbol: 14,
    codeWithScope: 15, int: 16, timestamp: 17, long: 18, decimal: 19, maxKey: 127, minKey: 255,
  };
  const UUID_SUBTYPE = 4;
  const NativeDate = Date;

  // The method by which an instance gives its type and up to two parts, for `from_js.rs`.
  const parts = Symbol("parts");

  const fail = (message) => {
    throw Object.assign(new Error(message), { name: "BSONError" });
  };

  const hidden = (object, members) => {
    for (const name of Reflect.ownKeys(members)) {
      const member = Object.getOwnPropertyDescriptor(members, name);
      Object.defineProperty(object, name, { ...member, enumerable: false });
    }
    return object;
  };

  // A constructor that may be called with or without `new`. `make` gives the fields of an instance.
  const define = (name, make, methods, statics = {}) => {
    const constructor = function (...given) {
      return { __proto__: constructor.prototype, ...make(...given) };
    };
    Object.defineProperty(constructor, "name", { value: name });
    hidden(constructor.prototype, { _bsontype: name });
    hidden(constructor.prototype, methods);
    return hidden(constructor, statics);
  };

  // The bytes of an id or of binary data, which as in Node.js can be written as text.
  class Buffer extends Uint8Array {
    static from(source, encoding) {
      if (typeof source !== "string") return new Buffer(source);
      if (encoding === "hex") return new Buffer(Uint8Array.fromHex(source));
      if (encoding === "base64") return new Buffer(Uint8Array.fromBase64(source));
      if (encoding && !/^utf-?8$/.test(encoding)) fail(`the encoding ${encoding} is not supported`);
      return new Buffer(Array.from(unescape(encodeURIComponent(source)), (byte) => byte.charCodeAt(0)));
    }

    toString(encoding) {
      if (encoding === "hex") return this.toHex();
      if (encoding === "base64") return this.toBase64();
      if (encoding && !/^utf-?8$/.test(encoding)) fail(`the encoding ${encoding} is not supported`);
      return decodeURIComponent(this.toHex().replace(/../g, "%$&"));
    }
  }

  const isHexId = (text) => typeof text === "string" && /^[0-9a-f]{24}$/i.test(text);
  const hexSeconds = (seconds) => (seconds >>> 0).toString(16).padStart(8, "0");
  const ObjectId = define(
    "ObjectId",
    (id) => {
      if (id instanceof ObjectId) return id;
      if (isHexId(id)) return { hex: id.toLowerCase() };
      if (id instanceof Uint8Array && id.length === 12) return { hex: id.toHex() };
      if (id == null) return evaluate("$createObjectId");
      if (Number.isInteger(id)) return { hex: hexSeconds(id) + evaluate("$createObjectId").hex.slice(8) };
      fail(`an ObjectId has 24 hexadecimal digits, and ${JSON.stringify(id)} has not`);
    },
    {
      [parts]() { return [Type.objectId, this.hex]; },
      toString() { return this.hex; },
      toHexString() { return this.hex; },
      toJSON() { return this.hex; },
      get id() { return Buffer.from(this.hex, "hex"); },
      getTimestamp() { return new Date(parseInt(this.hex.slice(0, 8), 16) * 1000); },
      equals(other) { return ObjectId.isValid(other) && this.hex === ObjectId(other).hex; },
    },
    {
      isValid: (id) => id instanceof ObjectId || isHexId(id),
      createFromHexString: (text) => ObjectId(text),
      createFromTime: (seconds) => ObjectId(hexSeconds(seconds).padEnd(24, "0")),
    },
  );

  const long = (integer) => Long(Number(BigInt.asIntN(32, integer)), Number(BigInt.asIntN(32, integer >> 32n)));
  const big = (value) => Long.fromValue(value).toBigInt();
  const Long = define(
    "Long",
    (low = 0, high = 0) =>
      typeof low === "number" ? { high: high | 0, low: low | 0, unsigned: false } : Long.fromValue(low),
    {
      [parts]() { return [Type.long, this.low, this.high]; },
      toBigInt() { return (BigInt(this.high) << 32n) + BigInt(this.low >>> 0); },
      toNumber() { return this.high * 2 ** 32 + (this.low >>> 0); },
      toInt() { return this.low; },
      toString(radix) { return this.toBigInt().toString(radix); },
      add(other) { return long(this.toBigInt() + big(other)); },
      subtract(other) { return long(this.toBigInt() - big(other)); },
      multiply(other) { return long(this.toBigInt() * big(other)); },
      divide(other) { return long(this.toBigInt() / big(other)); },
      modulo(other) { return long(this.toBigInt() % big(other)); },
      negate() { return long(-this.toBigInt()); },
      compare(other) { return Math.sign(Number(this.toBigInt() - big(other))); },
      equals(other) { return this.compare(other) === 0; },
      lessThan(other) { return this.compare(other) < 0; },
      lessThanOrEqual(other) { return this.compare(other) <= 0; },
      greaterThan(other) { return this.compare(other) > 0; },
      greaterThanOrEqual(other) { return this.compare(other) >= 0; },
      notEquals(other) { return this.compare(other) !== 0; },
      isZero() { return this.compare(0) === 0; },
      isNegative() { return this.high < 0; },
    },
    {
      isLong: (value) => value instanceof Long,
      fromBits: (low, high) => Long(low, high),
      fromBigInt: long,
      fromInt: (number) => long(BigInt(number | 0)),
      fromNumber(number) {
        if (Math.abs(number) >= 2 ** 63) return number > 0 ? Long.MAX_VALUE : Long.MIN_VALUE;
        return long(BigInt(Math.trunc(number) || 0));
      },
      fromString(text) {
        const integer = /^[-+]?\d+$/.test(text) ? BigInt(text) : fail(`"${text}" is not a whole number`);
        return BigInt.asIntN(64, integer) === integer ? long(integer) : fail(`${text} does not fit a long`);
      },
      fromValue(value) {
        if (value instanceof Long) return value;
        if (typeof value === "bigint") return long(value);
        return typeof value === "string" ? Long.fromString(value) : Long.fromNumber(Number(value));
      },
      get ZERO() { return Long(0); },
      get ONE() { return Long(1); },
      get MAX_VALUE() { return Long(-1, 2 ** 31 - 1); },
      get MIN_VALUE() { return Long(0, -(2 ** 31)); },
    },
  );

  const shortNames = {
    sub: "subtract", mul: "multiply", div: "divide", mod: "modulo", neg: "negate", comp: "compare", eq: "equals", neq: "notEquals",
    ne: "notEquals", lt: "lessThan", lte: "lessThanOrEqual", gt: "greaterThan", gte: "greaterThanOrEqual",
  };
  for (const [short, name] of Object.entries(shortNames)) hidden(Long.prototype, { [short]: Long.prototype[name] });

  const boxedNumber = {
    valueOf() { return this.value; },
    toJSON() { return this.value; },
    toString(radix) { return this.value.toString(radix); },
  };
  const Int32 = define("Int32", (value) => ({ value: +value | 0 }), {
    ...boxedNumber,
    [parts]() { return [Type.int, this.value]; },
  });
  const Double = define("Double", (value) => ({ value: +value }), {
    ...boxedNumber,
    [parts]() { return [Type.double, this.value]; },
  });

  const Decimal128 = define(
    "Decimal128",
    (value = 0) => evaluate("$toDecimal", value instanceof Decimal128 ? value : String(value)),
    {
      [parts]() { return [Type.decimal, this.text]; },
      toString() { return this.text; },
      toJSON() { return { $numberDecimal: this.text }; },
    },
    { fromString: (text) => Decimal128(text) },
  );

  const binary = (buffer, subtype) => {
    const isUuid = subtype === UUID_SUBTYPE && buffer.length === 16;
    return { __proto__: (isUuid ? UUID : Binary).prototype, buffer: new Buffer(buffer), sub_type: subtype & 255 };
  };
  const Binary = define(
    "Binary",
    (bytes = [], subtype = 0) => binary(new Uint8Array(bytes), subtype),
    {
      [parts]() { return [Type.binary, this.buffer.toHex(), this.sub_type]; },
      length() { return this.buffer.length; },
      toJSON() { return this.buffer.toBase64(); },
      toUUID() { return UUID(this.buffer.toHex()); },
      toString(encoding) { return this.buffer.toString(encoding); },
    },
    {
      createFromBase64: (text, subtype = 0) => binary(Uint8Array.fromBase64(text), subtype),
      createFromHexString: (text, subtype = 0) => binary(Uint8Array.fromHex(text), subtype),
    },
  );
  const UUID = define(
    "UUID",
    (text) => {
      if (text instanceof UUID) return text;
      if (text === undefined) return evaluate("$createUUID");
      const digits = String(text).replaceAll("-", "");
      if (!/^[0-9a-f]{32}$/i.test(digits)) fail(`a UUID has 32 hexadecimal digits, and "${text}" has not`);
      return Binary.createFromHexString(digits, UUID_SUBTYPE);
    },
    {
      toHexString() { return this.buffer.toHex().replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"); },
      toString(encoding) { return encoding ? Binary.prototype.toString.call(this, encoding) : this.toHexString(); },
      toJSON() { return this.toHexString(); },
      equals(other) { return this.toHexString() === UUID(other).toHexString(); },
    },
  );
  Object.setPrototypeOf(UUID.prototype, Binary.prototype);

  const Timestamp = define(
    "Timestamp",
    (t = 0, i = 0) => (typeof t === "object" ? { t: t.t >>> 0, i: t.i >>> 0 } : { t: t >>> 0, i: i >>> 0 }),
    {
      [parts]() { return [Type.timestamp, this.t, this.i]; },
      getHighBits() { return this.t | 0; },
      getLowBits() { return this.i | 0; },
      toString() { return String((BigInt(this.t) << 32n) + BigInt(this.i)); },
      toJSON() { return { $timestamp: this.toString() }; },
    },
  );

  const sortedFlags = (flags) => [...flags].sort().join("");
  const BSONRegExp = define("BSONRegExp", (pattern, options = "") => ({ pattern, options: sortedFlags(options) }), {
    [parts]() { return [Type.regex, this.pattern, this.options]; },
  });
  const Code = define("Code", (code = "", scope = null) => ({ code: String(code), scope }), {
    [parts]() { return this.scope ? [Type.codeWithScope, this.code, this.scope] : [Type.code, this.code]; },
    toJSON() { return this.scope ? { ...this } : { code: this.code }; },
  });
  const BSONSymbol = define("BSONSymbol", (value) => ({ value }), {
    [parts]() { return [Type.symbol, this.value]; },
    toString() { return this.value; },
  });
  const DBPointer = define("DBPointer", (ns, id) => ({ ns, id }), {
    [parts]() { return [Type.dbPointer, this.ns, this.id.hex]; },
  });
  const MinKey = define("MinKey", () => {}, { [parts]: () => [Type.minKey] }, { [parts]: () => [Type.minKey] });
  const MaxKey = define("MaxKey", () => {}, { [parts]: () => [Type.maxKey] }, { [parts]: () => [Type.maxKey] });

  // Unlike `new Date`, it takes a time without a zone as UTC.
  function ISODate(text) {
    if (typeof text !== "string") return text === undefined ? new Date() : new Date(text);
    const shape = /^(\d{4})-?(\d\d)-?(\d\d)(?:[T ](\d\d)(?::?(\d\d)(?::?(\d\d(?:\.\d+)?))?)?(Z|[-+]\d\d:?\d\d)?)?$/;
    const [, year, month, day, hour = "00", minute = "00", second = "00", zone = "Z"] = shape.exec(text) ?? [];
    const date = new Date(`${year}-${month}-${day}T${hour}:${minute}:${second}${zone}`);
    return year && !isNaN(date) ? date : fail(`"${text}" is not a valid ISODate`);
  }

  // A pattern that JavaScript would read otherwise, or not at all, stays BSON's.
  const regex = (pattern, flags) => {
    try {
      return new RegExp(pattern, flags);
    } catch {
      return BSONRegExp(pattern, flags);
    }
  };

  const revivers = {
    [Type.binary]: (digits, subtype) => binary(Uint8Array.fromHex(digits), subtype),
    [Type.objectId]: (hex) => ({ __proto__: ObjectId.prototype, hex }),
    [Type.date]: (millis) => new NativeDate(millis),
    [Type.regex]: regex,
    [Type.dbPointer]: (ns, hex) => DBPointer(ns, ObjectId(hex)),
    [Type.code]: Code,
    [Type.codeWithScope]: Code,
    [Type.timestamp]: Timestamp,
    [Type.long]: (low, high) => ({ __proto__: Long.prototype, high, low, unsigned: false }),
    [Type.decimal]: (text) => ({ __proto__: Decimal128.prototype, text }),
    [Type.maxKey]: MaxKey,
    [Type.minKey]: MinKey,
  };

  const partsOf = (value) => {
    if (value[parts]) return value[parts]();
    if (value instanceof NativeDate) return [Type.date, value.getTime()];
    // The other flags concern only how JavaScript goes from one match to the next.
    if (value instanceof RegExp) return [Type.regex, value.source, value.flags.replace(/[^ims]/g, "")];
    if (value instanceof Map) return [Type.object, [...value]];
    if (value instanceof Uint8Array) return [Type.binary, value.toHex(), 0];
    if (typeof value === "function") return [Type.code, String(value)];
  };

  // QuickJS lacks `RegExp.$1` and its kin. Keeping the last match slows every search, so only code that names them gets it.
  const keepMatchesFor = (code) => {
    if ("$1" in RegExp || !/\bRegExp\.(\$|last)/.test(code)) return;
    const { exec } = RegExp.prototype;
    let last = [];
    hidden(RegExp.prototype, {
      exec(text) {
        const match = exec.call(this, text);
        last = match ?? last;
        return match;
      },
    });
    for (let group = 0; group <= 9; group++) {
      Object.defineProperty(RegExp, group ? `$${group}` : "lastMatch", { get: () => last[group] ?? "" });
    }
  };

  return {
    keepMatchesFor,
    Type,
    parts,
    hidden,
    evaluate,
    revive: (type, first, second) => revivers[type](first, second),
    lower(value) {
      const found = partsOf(value);
      return found && [found[0], found[1], found[2]];
    },
    classes: { Binary, BSONRegExp, BSONSymbol, Buffer, Decimal128, Double, Int32, Long },
    // What both mongosh and a server have.
    globals: {
      Code, DBPointer, ISODate, MaxKey, MinKey, ObjectId, Timestamp, UUID,
      BinData: function (subtype, text) { return Binary.createFromBase64(text, subtype); },
      HexData: function (subtype, text) { return Binary.createFromHexString(text, subtype); },
      MD5: function (text) { return Binary.createFromHexString(text, 5); },
      DBRef: function ($ref, $id, $db) { return $db ? { $ref, $id, $db } : { $ref, $id }; },
      NumberInt: Object.assign(function (value = 0) { return Int32(value); }, { prototype: Int32.prototype }),
      NumberLong: Object.assign(function (value = 0) { return Long.fromValue(value); }, { prototype: Long.prototype }),
      NumberDecimal: Decimal128,
    },
  };
};
