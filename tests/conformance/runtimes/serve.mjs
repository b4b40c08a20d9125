// Runs models on onnxruntime-web for tests/conformance/sessions.py, which describes the messages.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import * as ort from "onnxruntime-web";

const ARRAYS = { float32: Float32Array, int64: BigInt64Array, bool: Uint8Array };

function decode([type, shape, text]) {
  const bytes = Uint8Array.from(Buffer.from(text, "base64"));
  return new ort.Tensor(type, new ARRAYS[type](bytes.buffer), shape);
}

function encode({ type, dims, data }) {
  return [type, dims, Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("base64")];
}

let session;

async function answer({ model, feeds }) {
  if (model) {
    await session?.release();
    session = undefined;
    session = await ort.InferenceSession.create(readFileSync(model));
    return { version: ort.env.versions.web };
  }
  const tensors = Object.entries(feeds).map(([name, tensor]) => [name, decode(tensor)]);
  const outputs = await session.run(Object.fromEntries(tensors));
  return { outputs: session.outputNames.map((name) => encode(outputs[name])) };
}

ort.env.wasm.numThreads = 1;
for await (const line of createInterface({ input: process.stdin })) {
  const reply = await answer(JSON.parse(line)).catch((error) => ({ error: String(error) }));
  console.log(JSON.stringify(reply));
}
