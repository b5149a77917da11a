import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.*;
import java.util.concurrent.Executors;

public class Shop {
    static final class Visit {
        long a, b, c, d, e, f, g, h, i, j; // 96 bytes
    }

    static final List<Visit> visits = Collections.synchronizedList(new ArrayList<>());
    static final Map<String, byte[]> recent = Collections.synchronizedMap(new LinkedHashMap<>() {
        protected boolean removeEldestEntry(Map.Entry<String, byte[]> eldest) {
            return size() > 1000;
        }
    });

    public static void main(String[] arguments) throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
        var server = HttpServer.create(address, 128);
        server.createContext("/", exchange -> {
            var uri = exchange.getRequestURI();
            if (uri.getPath().equals("/small")) visits.add(new Visit());
            if (uri.getPath().equals("/lru")) recent.put(uri.getQuery(), new byte[10_000]);
            exchange.sendResponseHeaders(200, 2);
            exchange.getResponseBody().write("ok".getBytes());
            exchange.close();
        });
        server.setExecutor(Executors.newFixedThreadPool(8));
        server.start();
    }
}
