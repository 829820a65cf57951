"""The token player of the Explore page, and its charts as Plotly figures."""
