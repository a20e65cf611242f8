// Starts Swagger UI on the service's OpenAPI document.

const hint = document.getElementById("hint");

try {
  const response = await fetch("openapi.json");
  if (!response.ok) throw new Error(`openapi.json answered ${response.status}`);
  // Only the browser knows the whole address: a proxy may have stripped a prefix that the service never sees.
  const servers = [{ url: new URL(".", location.href).href.replace(/\/$/, "") }];
  SwaggerUIBundle({
    spec: { ...(await response.json()), servers },
    dom_id: "#api",
    tryItOutEnabled: true,
    displayRequestDuration: true,
    defaultModelsExpandDepth: 0,
    // The validator's badge would be fetched from another site.
    validatorUrl: null,
    // The key stays in memory, as in the console.
    persistAuthorization: false,
  });
  hint.hidden = true;
} catch (error) {
  console.error(error);
  hint.textContent = "The description of the API could not be loaded. Reload the page to try again.";
}
