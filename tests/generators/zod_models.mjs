// Models whose schemas zod writes, and whose answers it validates. It is used as
// pydantic_models.py is, and finds zod through NODE_PATH.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const z = createRequire(import.meta.url)("zod");

const short = z.string().max(6);
const Tree = z.object({
  label: z.boolean(),
  get children() {
    return z.array(Tree).max(1).optional();
  },
});

const models = {
  Records: z.object({
    scores: z.record(z.string(), z.int()),
    all: z.record(z.enum(["low", "high"]), z.boolean()),
    some: z.partialRecord(z.enum(["a", "b"]), z.boolean()),
  }),
  Unions: z.object({
    shape: z.discriminatedUnion("kind", [
      z.object({ kind: z.literal("circle"), radius: z.int().positive() }),
      z.object({ sides: z.int32(), kind: z.literal("polygon").default("polygon") }),
    ]),
    either: z.union([short, z.boolean()]).nullable(),
    both: z.intersection(z.object({ a: z.boolean() }), z.object({ b: z.null() })),
  }),
  Tuples: z.object({ pair: z.tuple([short, z.int()]), list: z.array(z.boolean()).max(2000) }),
  Email: z.object({ email: z.email() }),
  Link: z.object({ link: z.url() }),
  Codes: z.object({ id: z.uuidv4(), old: z.ipv4(), blob: z.base64() }),
  Times: z.object({ day: z.iso.date(), moment: z.iso.datetime(), clock: z.iso.time(), span: z.iso.duration() }),
  Tree,
  TextChecked: z.object({
    framed: z.string().startsWith('"').endsWith("/").max(4),
    secret: z.string().regex(/^(?=.*\d)[a-c\d]{4}$/),
    keys: z.record(z.string().regex(/^k\d$/), z.boolean()),
  }),
  NumbersChecked: z.object({
    share: z.number().gt(0).lte(1),
    cents: z.number().multipleOf(0.01).min(0).max(99),
    single: z.float32(),
  }),
};

if (process.argv[2] === "validate") {
  for (const [name, text] of JSON.parse(readFileSync(0, "utf8"))) models[name].parse(JSON.parse(text));
} else {
  const schemas = Object.entries(models).map(([name, model]) => [name, z.toJSONSchema(model, { io: "input" })]);
  console.log(JSON.stringify(Object.fromEntries(schemas)));
}
