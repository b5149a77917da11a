// Sign a thumbnail address for each new upload.
import { randomUUID } from "node:crypto";
import { generateImageUrl } from "@imgproxy/imgproxy-node";

const key = "ab".repeat(32);
const salt = "cd".repeat(32);

export function job() {
  return generateImageUrl({
    endpoint: "https://images.example.com/",
    url: `https://uploads.example.com/${randomUUID()}.jpg`,
    options: { width: 320, height: 240 },
    key,
    salt,
  });
}
