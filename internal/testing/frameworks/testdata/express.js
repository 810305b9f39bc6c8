"use strict";

const express = require("express");
const { buildSchema, graphql } = require("graphql");

const app = express();
app.use(express.json(), express.urlencoded({ extended: true }));
const params = (request) => ({ ...request.query, ...request.body });

app.post("/redeem", (request, response) => response.send(`saw ${params(request).code}`));
app.post("/coupons/:code", (request, response) => response.send(`saw ${request.params.code}`));
app.post("/order", (request, response) => response.send(`saw ${params(request).order.code}`));

const used = new Set();
app.post("/spend", async (request, response) => {
  if (used.has(request.query.code)) return response.send("used");
  await new Promise((resolve) => setTimeout(resolve, 300));
  used.add(request.query.code);
  response.send("redeemed");
});

const schema = buildSchema("type Query { cart: String } type Mutation { redeem(code: String): String, other(code: String): String }");
app.all("/graphql", async (request, response) => {
  const seen = [];
  const rootValue = { redeem: ({ code }) => seen.push(`saw ${code}`) };
  for (const { query, variables, operationName } of Array.isArray(request.body) ? request.body : [params(request)]) {
    try {
      const variableValues = typeof variables === "string" ? JSON.parse(variables) : variables;
      await graphql({ schema, rootValue, source: query, variableValues, operationName });
    } catch (error) {
      seen.push(error.message);
    }
  }
  response.send(seen.join("\n"));
});

app.listen(process.env.PORT, "127.0.0.1");
