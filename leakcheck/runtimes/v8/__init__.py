"""V8's heaps, in Node and in a browser's pages."""
