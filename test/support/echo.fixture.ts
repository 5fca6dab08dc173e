console.log(`ready ${process.argv[2]}`);
process.on("message", (message: unknown) => {
  if (message === "throw") throw new Error("told to");
  process.send?.({ echo: message });
});
