FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/spanjury && /opt/spanjury/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim
COPY --from=build /opt/spanjury /opt/spanjury
RUN useradd --create-home spanjury
USER spanjury
WORKDIR /home/spanjury
ENV PATH=/opt/spanjury/bin:$PATH
ENTRYPOINT ["spanjury"]
CMD ["up", "--host", "0.0.0.0"]
