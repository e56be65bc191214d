import json
import os

SECRET_KEY = "only for tests"
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "config.urls"
STATIC_URL = "static/"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
INSTALLED_APPS = [
    *(f"django.contrib.{app}" for app in ("admin", "auth", "contenttypes", "sessions", "messages")),
    "firm_contrib.django",
    "shop",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "firm_contrib.django.AuditContext",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
TASKS = {
    "default": {"BACKEND": "firm_contrib.django.TaskBackend", "QUEUES": ["default", "mail"]},
    "immediate": {"BACKEND": "django.tasks.backends.immediate.ImmediateBackend"},
}
CACHES = {
    "default": {"BACKEND": "firm_contrib.django.CacheBackend"},
    "other": {"BACKEND": "firm_contrib.django.CacheBackend", "LOCATION": "other", "TIMEOUT": 5},
}
CHANNEL_LAYERS = {"default": {"BACKEND": "firm_contrib.django.ChannelLayer"}}
FIRM = {"DASHBOARD": {"record_actions": True}}

globals().update(json.loads(os.environ["SITE_SETTINGS"]))
